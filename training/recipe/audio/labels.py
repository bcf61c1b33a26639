"""Frame labels: pocketsphinx's forced alignment of each recording, or our own network's scores."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pocketsphinx

from lipwise.frontends.audio.spectrum import LogMel
from lipwise.frontends.media import BLOCK_FRAMES, BLOCK_SAMPLES, FRAME_SAMPLES, Floats
from lipwise.models.bundle import Scorer
from lipwise.models.grammar.g2p import sound_out
from lipwise.models.grammar.phones import PHONE_STATES, STATE_COUNT


@dataclass
class Labelled:
    """A recording, its state per frame, and the first and one-past-last frame of each word."""

    name: str
    speaker: str
    pcm: np.ndarray
    states: np.ndarray
    words: np.ndarray


def label(recordings: Iterable[tuple[str, str, Floats, str]]) -> Iterator[Labelled]:
    """Align (name, speaker, samples, text). Recordings that do not match their text are dropped."""
    decoder = pocketsphinx.Decoder(lm=None, bestpath=False, loglevel="FATAL")
    decoder.add_word("z(2)", "Z EH D")
    for name, speaker, samples, text in recordings:
        for word in text.split():
            if decoder.lookup_word(word) is None:
                decoder.add_word(word, " ".join(sound_out(word)))
        samples = np.pad(samples, (0, -len(samples) % BLOCK_SAMPLES))
        pcm = (samples.clip(-1, 1) * 32767).astype(np.int16)
        try:
            decoder.set_align_text(text)
            _decode(decoder, pcm)
            decoder.set_alignment()
            _decode(decoder, pcm)
        except RuntimeError:
            continue
        # pocketsphinx has two frames to each of ours.
        states = np.zeros(2 * len(pcm) // FRAME_SAMPLES, np.uint8)
        words = []
        for word in decoder.get_alignment():
            phones = [(p.name, p.start + 1, p.duration) for p in word if p.name in PHONE_STATES]
            for phone, start, duration in phones:
                first, second = PHONE_STATES[phone]
                states[start : start + duration] = second
                states[start : start + (duration + 1) // 2] = first
            if phones:
                words.append(((word.start + 1) // 2, (word.start + 1 + word.duration) // 2))
        if len(words) == len(text.split()):
            yield Labelled(name, speaker, pcm, states[1::2], np.array(words))


def _decode(decoder: pocketsphinx.Decoder, pcm: np.ndarray) -> None:
    decoder.start_utt()
    decoder.process_raw(pcm.tobytes(), full_utt=True)
    decoder.end_utt()


def frame_scores(audio: Scorer, samples: Floats) -> Floats:
    """Our own network's state scores for each whole frame of a recording."""
    delay_blocks = -(-audio.delay // BLOCK_FRAMES)
    padded = np.pad(samples, (0, -len(samples) % BLOCK_SAMPLES + delay_blocks * BLOCK_SAMPLES))
    rows = np.concatenate([*map(audio.start(), map(LogMel(), padded.reshape(-1, BLOCK_SAMPLES)))])
    return rows[audio.delay :][: len(samples) // FRAME_SAMPLES, :STATE_COUNT]


def save_labelled(target: Path, clips: Iterable[Labelled]) -> None:
    kept = list(clips)
    np.savez(
        target,
        names=[clip.name for clip in kept],
        speakers=[clip.speaker for clip in kept],
        frames=[len(clip.states) for clip in kept],
        word_counts=[len(clip.words) for clip in kept],
        pcm=np.concatenate([clip.pcm for clip in kept]),
        states=np.concatenate([clip.states for clip in kept]),
        words=np.concatenate([clip.words for clip in kept]),
    )


def load_labelled(source: Path) -> list[Labelled]:
    with np.load(source) as stored:
        cuts = np.cumsum(stored["frames"])[:-1]
        columns = (
            stored["names"].tolist(),
            stored["speakers"].tolist(),
            np.split(stored["pcm"], cuts * FRAME_SAMPLES),
            np.split(stored["states"], cuts),
            np.split(stored["words"], np.cumsum(stored["word_counts"])[:-1]),
        )
    return [Labelled(*fields) for fields in zip(*columns, strict=True)]
