"""The recordings that the benchmarks share, and what is done to them."""

import io
import random
import subprocess
import zlib
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path

import joblib
import numpy as np
import soxr
from scipy.signal import fftconvolve

from harness.corpus import CORPUS
from lipwise.configs.grammars import stock_grammars
from lipwise.frontends.clock import Resampler
from lipwise.frontends.files import FileSource, read_audio
from lipwise.frontends.media import FRAME_SAMPLES, SAMPLE_RATE, AudioChunk, Floats
from lipwise.models.grammar.automaton import Automaton
from lipwise.models.grammar.jsgf import parse_jsgf
from lipwise.models.grammar.lexicon import is_listed
from lipwise.training.data.manifest import Entry, read_manifest
from lipwise.training.evaluation.conditions import Condition, noisy
from lipwise.training.noise import excerpt, frame_powers, read_noises
from lipwise.training.recipe.audio.labels import label
from lipwise.training.recipe.fusion.tuning_noise import tuning_noises

BARISTA_GRAMMAR = CORPUS.parent / "grammars" / "barista.jsgf"
# Flite's. Nothing is trained on them.
_VOICES = {"valid": ("kal16", "rms"), "test": ("awb", "slt")}
# Length, width and height in metres. Training has only measured rooms and decaying noise.
_ROOMS = {"valid": (6.0, 4.5, 2.8), "test": (7.0, 5.0, 3.0)}
REVERBERATION_SECONDS, ROOM_METRES, OVERDRIVE_DB = 0.6, 2.0, 20
_BARISTA_FRAME = 2048


@dataclass(frozen=True)
class Clip:
    name: str
    text: str
    samples: Floats
    rate: int = SAMPLE_RATE
    slots: dict[str, str] = field(default_factory=dict)

    def chunks(self) -> list[AudioChunk]:
        """20 ms at a time, as from a microphone."""
        size = self.rate // 50
        starts = range(0, len(self.samples), size)
        return [
            AudioChunk(self.samples[at : at + size], self.rate, at / self.rate) for at in starts
        ]

    def wideband(self) -> Floats:
        return soxr.resample(self.samples, self.rate, SAMPLE_RATE)

    def rng(self) -> np.random.Generator:
        return np.random.default_rng(zlib.crc32(self.name.encode()))

    def sounding(self, samples: np.ndarray) -> Clip:
        return replace(self, samples=samples.astype(np.float32))

    def room_tone(self, seconds: float) -> Floats:
        floor = np.percentile(frame_powers(self.samples), 10) ** 0.5
        return self.rng().normal(0, floor, round(seconds * self.rate)).astype(np.float32)


def vocabulary(grammar: str) -> set[str]:
    network = Automaton(parse_jsgf(stock_grammars()[grammar])).network()
    return {word for exits in network.exits for word in exits}


def narrowband(clip: Clip) -> Clip:
    return replace(clip, samples=soxr.resample(clip.samples, SAMPLE_RATE, 8000), rate=8000)


def clipped(clip: Clip) -> Clip:
    gain = 10 ** (OVERDRIVE_DB / 20) / np.abs(clip.samples).max()
    return clip.sounding((clip.samples * gain).clip(-1, 1))


def _at_half_scale(samples: np.ndarray) -> np.ndarray:
    return samples / (2 * np.abs(samples).max())


def _loudest_frame(samples: Floats) -> float:
    frames = samples[: len(samples) - len(samples) % _BARISTA_FRAME].reshape(-1, _BARISTA_FRAME)
    return float(np.square(frames).sum(axis=1).max())


def _word_spans(samples: Floats, text: str) -> list[list[int]]:
    return [span for one in label([("", "", samples, text)]) for span in one.words.tolist()]


def _flite(voice: str, text: str) -> Floats:
    command = ["flite", "-voice", voice, "-t", text, "-o", "/dev/stdout"]
    said = io.BytesIO(subprocess.run(command, capture_output=True, check=True).stdout)
    return np.concatenate(list(map(Resampler(), FileSource(said))))


def _room_response(size: tuple[float, float, float]) -> np.ndarray:
    """By the image method."""
    import pyroomacoustics

    absorption, order = pyroomacoustics.inverse_sabine(REVERBERATION_SECONDS, size)
    walls = pyroomacoustics.Material(absorption)
    room = pyroomacoustics.ShoeBox(size, SAMPLE_RATE, materials=walls, max_order=order)
    room.add_source([1.7, 1.9, 1.5]).add_microphone([1.7 + ROOM_METRES, 2.1, 1.2])
    room.compute_rir()
    return room.rir[0][0]


def _made_up_babble(corpus: Path) -> Floats:
    return tuning_noises(corpus)[21]


class Material:
    """The `test` split with the test noises, or for development `valid` with others.

    It takes one recording in `every`. With `kept`, what is slow to make is stored in that folder.
    """

    def __init__(self, split: str = "test", every: int = 1, kept: Path | None = None) -> None:
        self.split, self.every, self.clips = split, every, cache(self._clips)
        self.remembered = joblib.Memory(kept, verbose=0).cache

    @cached_property
    def babble(self) -> Floats:
        if self.split == "test":
            return read_audio(CORPUS / "noise/test/babble.flac")
        return self.remembered(_made_up_babble)(CORPUS)

    @cached_property
    def noises(self) -> dict[str, Floats]:
        return read_noises([CORPUS / "noise" / ("test" if self.split == "test" else "train")])

    @cached_property
    def _kitchen(self) -> Floats:
        return self.remembered(read_audio)(CORPUS / "barista/kitchen.flac")

    @cached_property
    def _room(self) -> np.ndarray:
        return self.remembered(_room_response)(_ROOMS[self.split])

    def entries(self, name: str, split: str | None = None) -> list[Entry]:
        manifest = CORPUS / name / "manifest.csv"
        return read_manifest(manifest, split or self.split, ["coffeeDrink"])[:: self.every]

    def _clips(self, name: str) -> list[Clip]:
        entries = self.entries(name)
        if name == "grid" and self.split == "test":
            entries = self.entries(name, "faces") + [e for e in entries if e.speaker == "s04"]
        read = self.remembered(read_audio)
        return [
            Clip(
                f"{entry.path.parent.name}/{entry.path.name}",
                entry.text,
                read(entry.path),
                slots=entry.extra if name == "barista" else {},
            )
            for entry in entries
        ]

    def within(self, name: str, grammar: str) -> list[Clip]:
        words = vocabulary(grammar)
        return [clip for clip in self.clips(name) if set(clip.text.split()) <= words]

    def synthetic(self, text: str) -> list[Clip]:
        """In each of this split's voices, in a quiet room."""
        clips = [
            Clip(f"{voice}/{text}", text, np.pad(self.remembered(_flite)(voice, text), 6400))
            for voice in _VOICES[self.split]
        ]
        return [
            clip.sounding(
                _at_half_scale(clip.samples) + clip.rng().normal(0, 1e-3, len(clip.samples))
            )
            for clip in clips
        ]

    def in_babble(self, clips: list[Clip], snr: float) -> list[Clip]:
        noises, condition = {"babble": self.babble}, Condition("babble", snr)
        return [clip.sounding(noisy(clip.samples, noises, condition, clip.name)) for clip in clips]

    def in_kitchen(self, clip: Clip, snr: float = 6) -> Clip:
        """By the rule of barista's publisher, which compares the loudest frames."""
        noise = excerpt(self._kitchen, len(clip.samples), clip.rng())
        gain = (_loudest_frame(clip.samples) / _loudest_frame(noise) / 10 ** (snr / 10)) ** 0.5
        return clip.sounding(_at_half_scale(clip.samples + gain * noise))

    def in_room(self, clip: Clip) -> Clip:
        return clip.sounding(_at_half_scale(fftconvolve(clip.samples, self._room)))

    def word_spans(self, clip: Clip) -> list[list[int]]:
        """Each word's first and one-past-last frame by pocketsphinx; none if it cannot align."""
        return self.remembered(_word_spans)(clip.samples, clip.text)

    def phrases(self, count: int = 50) -> list[Clip]:
        """Two to four words each, cut from read sentences."""
        rng, cuts = random.Random(0), dict[str, Clip]()
        sentences = [c for c in self.clips("librispeech") if len(c.text.split()) > 8]
        sentences = [c for c in sentences if all(map(is_listed, c.text.split()))]
        for clip in rng.sample(sentences, min(count + 5, len(sentences))):
            if spans := self.word_spans(clip):
                first, length = rng.randrange(len(spans) - 4), rng.randint(2, 4)
                start, end = spans[first][0], spans[first + length - 1][1]
                text = " ".join(clip.text.split()[first : first + length])
                sound = clip.samples[start * FRAME_SAMPLES : end * FRAME_SAMPLES]
                cuts[text] = Clip(clip.name, text, np.pad(sound, SAMPLE_RATE // 4))
        return list(cuts.values())[:count]
