"""Training utterances for the second pass: a few words each, in rooms, noise and fainter talk."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import soxr

from lipwise.frontends.media import FRAME_SAMPLES, SAMPLE_RATE, Floats
from lipwise.models.grammar.phones import SILENCE
from lipwise.training.noise import at_snr, excerpt, speech_power
from lipwise.training.recipe.audio.acoustics import Acoustics
from lipwise.training.recipe.second_pass.transcripts import Transcribed

_POOL, _BATCH_FRAMES = 160, 1500
_FADE = np.linspace(0, 1, 80, dtype=np.float32)


@dataclass
class Speech:
    """`lengths` is how many frames each word took, and `states` has the state of each frame."""

    words: list[str]
    lengths: list[int]
    samples: Floats
    states: np.ndarray


def cut(source: Transcribed, first: int, last: int) -> Speech:
    """Words `first` to `last`, with a little of any pause around them."""
    clip, spans = source.clip, source.clip.words
    start = max(spans[first][0] - 6, spans[first - 1][1] if first else 0)
    end = min(spans[last][1] + 8, spans[last + 1][0] if last + 1 < len(spans) else len(clip.states))
    samples = clip.pcm[start * FRAME_SAMPLES : end * FRAME_SAMPLES] / np.float32(32768)
    samples[: len(_FADE)] *= _FADE
    samples[-len(_FADE) :] *= _FADE[::-1]
    lengths = np.diff(spans[first : last + 1]).ravel().tolist()
    return Speech(source.words[first : last + 1], lengths, samples, clip.states[start:end])


def pause(frames: int) -> Speech:
    return Speech([], [], np.zeros(frames * FRAME_SAMPLES, np.float32), np.full(frames, SILENCE))


def joined(*parts: Speech) -> Speech:
    return Speech(
        [word for part in parts for word in part.words],
        [length for part in parts for length in part.lengths],
        np.concatenate([part.samples for part in parts]),
        np.concatenate([part.states for part in parts]),
    )


def phrase(source: Transcribed, most_words: int, rng: np.random.Generator) -> Speech:
    """Up to `most_words` in a row, begun and ended at pauses where there are any."""
    spans = source.clip.words
    odds = 1 + 7.0 * np.r_[True, spans[1:, 0] - spans[:-1, 1] > 2, True]
    first = int(rng.choice(len(spans), p=odds[:-1] / odds[:-1].sum()))
    ends = odds[first + 1 : first + 1 + most_words].copy()
    # A clipped little word cannot be known alone.
    ends *= np.where(spans[first : first + len(ends), 1] - spans[first, 0] < 13, 0.01, 1)
    ends *= np.arange(1, len(ends) + 1)
    return cut(source, first, first + int(rng.choice(len(ends), p=ends / ends.sum())))


class Utterances:
    def __init__(
        self,
        corpora: dict[str, list[Transcribed]],
        shares: dict[str, float],
        acoustics: Acoustics,
        rng: np.random.Generator,
    ) -> None:
        self._corpora, self._acoustics, self._rng = corpora, acoustics, rng
        self._shares = np.array([shares[name] for name in corpora]) / sum(shares.values())
        self._by_speaker: dict[str, list[Transcribed]] = {}
        for source in (source for corpus in corpora.values() for source in corpus):
            self._by_speaker.setdefault(source.clip.speaker, []).append(source)

    def _any(self, sources: list[Transcribed]) -> Transcribed:
        return sources[self._rng.integers(len(sources))]

    def _speech(self) -> Speech:
        rng = self._rng
        name = str(rng.choice(list(self._corpora), p=self._shares))
        source = self._any(self._corpora[name])
        if rng.random() < 0.3:
            # Commands are not prose: splicing teaches the decoder to listen instead of guessing.
            own = self._by_speaker[source.clip.speaker]
            parts = [phrase(self._any(own), 3, rng) for _ in range(rng.integers(2, 5))]
            gaps = [pause(int(rng.integers(40)) * (rng.random() < 0.3)) for _ in parts[1:]]
            speech = joined(parts[0], *map(joined, gaps, parts[1:], strict=True))
        elif name == "librispeech" or rng.random() < 0.25:
            speech = phrase(
                source, int(rng.choice([2, 4, 8, 14, 24], p=[0.2, 0.3, 0.25, 0.2, 0.05])), rng
            )
        else:
            speech = cut(source, 0, len(source.words) - 1)
        speed = rng.uniform(0.88, 1.2)
        samples = soxr.resample(speech.samples, SAMPLE_RATE * speed, SAMPLE_RATE, "MQ")
        frames = len(samples) // FRAME_SAMPLES
        states = speech.states[((np.arange(frames) + 0.5) * speed).astype(int)]
        return Speech(speech.words, speech.lengths, samples[: frames * FRAME_SAMPLES], states)

    def _heard(self, speech: Speech, frames: int) -> tuple[Speech, Floats]:
        """`speech` somewhere in a window of `frames`, and the window's log-mel."""
        rng, acoustics, spare = self._rng, self._acoustics, frames - len(speech.states)
        lead = round(spare * rng.beta(2, 2))
        speech = joined(pause(lead), speech, pause(spare - lead))
        sound, length = speech.samples, len(speech.samples)
        if rng.random() < 0.3:
            sound = acoustics.reverberated(sound)
        if rng.random() < 0.35:
            sound = acoustics.tilted(sound)
        power = speech_power(sound) + 1e-12
        noise = acoustics.noise(power, length) * np.float32(1 if rng.random() < 0.8 else 0.1)
        if rng.random() < 0.15:
            talk = self._any(self._corpora["librispeech"]).clip.pcm / np.float32(32768)
            talk = acoustics.reverberated(talk) if rng.random() < 0.5 else talk
            noise = noise + at_snr(excerpt(talk, length, rng), power, rng.uniform(9, 28))
        elif rng.random() < 0.03:
            sound, speech = sound * 0, pause(frames)
        mixed = (sound + noise) * np.float32(0.05 / power**0.5)
        if rng.random() < 0.08:
            limit = np.float32(0.05 * rng.uniform(0.2, 2))
            mixed = mixed.clip(-limit, limit)
        return speech, acoustics.log_mel(mixed).reshape(frames, -1)

    def batches(self) -> Iterator[list[tuple[Speech, Floats]]]:
        """Without end. Each batch holds utterances of like length, in windows of one length."""
        while True:
            pool = sorted((self._speech() for _ in range(_POOL)), key=lambda s: len(s.states))
            groups = []
            while pool:
                frames = len(pool[-1].states) + int(self._rng.integers(4, 30))
                count = max(_BATCH_FRAMES // frames, 1)
                groups.append((pool[-count:], frames))
                del pool[-count:]
            for at in self._rng.permutation(len(groups)):
                yield [self._heard(speech, groups[at][1]) for speech in groups[at][0]]
