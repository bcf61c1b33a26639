"""The material for Makkook's experiment: single words, cut at their publishers' times."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from lipwise.configs.systems import System
from lipwise.configs.text import ConfigError
from lipwise.frontends.files import read_audio
from lipwise.frontends.media import FRAME_SAMPLES, Decibels, Floats
from lipwise.training.data.manifest import read_manifest
from lipwise.training.gaussian.examples import (
    Example,
    ExampleReader,
    audio_features,
    progress,
    with_noise,
)
from lipwise.training.papers import common

DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")


@dataclass(frozen=True)
class Material:
    """Whole recordings: to train the word models, to fit fusion, and to test."""

    kind: str
    words: Sequence[str]
    train: list[Example]
    valid: list[Example]
    test: list[Example]

    def places(self, example: Example) -> list[tuple[str, slice]]:
        spans = zip(example.words, example.spans, strict=False)
        if found := [(word, slice(*span)) for word, span in spans if word in self.words]:
            return found
        raise ConfigError(f"{example.path}: the experiment needs {self.kind} and their word_times")

    def tokens(self, *examples: Example) -> list[Example]:
        return [cut(e, frames, [word]) for e in examples for word, frames in self.places(e)]

    def heard(self, system: System, example: Example, samples: Floats) -> list[Floats]:
        """Each token's audio features, after the front end has heard the recording up to it."""
        places = [frames for _, frames in self.places(example)]
        sound = samples[: places[-1].stop * FRAME_SAMPLES]
        features = audio_features(system.audio.front_end, sound)
        return [features[frames] for frames in places]

    def in_noise(
        self, system: System, examples: Sequence[Example], noises: Sequence[Floats]
    ) -> Iterator[tuple[int, Example, list[tuple[Decibels, Floats]]]]:
        """Each token's number, the token, and its audio features clean and in every noise."""
        rng, number = np.random.default_rng(0), 0
        conditions = [
            (snr, noise) for snr in system.snrs for noise in noises[: 1 if snr == np.inf else None]
        ]
        for example in progress(examples, f"{self.kind} in noise"):
            samples = read_audio(example.path)
            versions = [
                (snr, self.heard(system, example, with_noise(samples, noise, snr, rng)))
                for snr, noise in conditions
            ]
            for at, token in enumerate(self.tokens(example)):
                yield number, token, [(snr, audio[at]) for snr, audio in versions]
                number += 1


def cut(example: Example, frames: slice, words: list[str]) -> Example:
    present, features = example.present[frames], [own[frames] for own in example.features]
    spans = [(0, len(present))] * len(words)
    return replace(example, words=words, features=features, present=present, spans=spans)


def grid_digits(corpus: Path, system: System, cache: Path | None) -> Material:
    read = ExampleReader(system, cache)
    train, valid, test = (
        [read(entry) for entry in progress(common.grid_entries(corpus, split), f"{split} features")]
        for split in ("train", "valid", "test")
    )
    return Material("digits", DIGITS, train, valid, test)


def names(manifest: Path, system: System, cache: Path | None) -> Material:
    """The first sitting trains, but for its last take, which fits fusion. The second tests."""
    read = ExampleReader(system, cache, "mouth")
    first, second = (
        [read(entry) for entry in progress(read_manifest(manifest, split), f"{split} features")]
        for split in ("enrol", "test")
    )
    return Material("names", sorted(set(first[0].words)), first[:-1], first[-1:], second)
