"""Recordings as training examples: the very features that the live engine would score."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from tqdm import tqdm

from lipwise.configs.settings import Framing
from lipwise.configs.systems import System
from lipwise.configs.text import ConfigError
from lipwise.frontends.catalogue import AUDIO_FRONT_ENDS, VIDEO_FRONT_ENDS
from lipwise.frontends.files import FileSource
from lipwise.frontends.media import BLOCK_SAMPLES, FRAME_RATE, Decibels, Floats, MediaError
from lipwise.models.bundle import Bundle, Stream
from lipwise.models.decoding.units import PhoneUnits
from lipwise.recognizer.engine import Engine
from lipwise.recognizer.stages.scoring import Scoring
from lipwise.training.data.manifest import Entry
from lipwise.training.gaussian.feature_cache import cached, fingerprint
from lipwise.training.noise import mix


@dataclass(frozen=True)
class Example:
    """`features` has an array for each stream, and `present` is (frame, stream).

    `spans` holds each word's first and one-past-last frame, or nothing if they are not known.
    """

    path: Path
    words: list[str]
    features: list[Floats]
    present: Floats
    spans: list[tuple[int, int]]

    def __len__(self) -> int:
        return len(self.present)

    def audio_only(self) -> Example:
        return replace(self, features=self.features[:1], present=self.present[:, :1])


def progress[Item](items: Iterable[Item], doing: str) -> Iterable[Item]:
    yield from tqdm(items, doing, disable=None, leave=False)


def audio_features(front_end: str, samples: Floats) -> Floats:
    blocks = np.pad(samples, (0, -len(samples) % BLOCK_SAMPLES)).reshape(-1, BLOCK_SAMPLES)
    return np.concatenate(list(map(AUDIO_FRONT_ENDS[front_end](), blocks)))


def with_noise(samples: Floats, noise: Floats, snr: Decibels, rng: np.random.Generator) -> Floats:
    """An infinite `snr` is clean speech."""
    return samples if snr == np.inf else mix(samples, noise, snr, rng)


class _Unscored:
    """Takes a scorer's place, so that the engine's first stage gives out the features."""

    delay = 0

    def __init__(self, medium: str, front_end: str) -> None:
        known = AUDIO_FRONT_ENDS if medium == "audio" else VIDEO_FRONT_ENDS
        widths = {name: getattr(kind, "size", 0) for name, kind in known.items()}
        if not widths.get(front_end):
            usable = ", ".join(name for name, width in widths.items() if width)
            raise ConfigError(f"'{front_end}' is no {medium} front end to train on; use {usable}")
        self.columns = {"features": widths[front_end]}

    def start(self) -> Callable[[Floats], Floats]:
        return lambda features: features


class ExampleReader:
    def __init__(
        self, system: System, cache: Path | None = None, framing: Framing = "face"
    ) -> None:
        self._cache, self._framing = cache, framing
        front_ends = [plan.front_end for plan in system.streams.values()]
        self._key = (front_ends, system.mesh_interval, framing)
        streams = [
            Stream.model_construct(
                name=medium,
                medium=medium,
                front_end=plan.front_end,
                scorer=_Unscored(medium, plan.front_end),  # type: ignore[arg-type]
            )
            for medium, plan in system.streams.items()
        ]
        bundle = Bundle.model_construct(  # type: ignore[call-arg]
            streams=streams, units=PhoneUnits(), mesh_interval=system.mesh_interval
        )
        self._engine = Engine(bundle=bundle)

    def __call__(self, entry: Entry) -> Example:
        key = (fingerprint(entry.path), self._key)
        present, *features = cached(self._cache, key, lambda: self._extract(entry.path))
        return Example(
            entry.path, entry.text.split(), features, present, _spans(entry, len(present))
        )

    def _extract(self, path: Path) -> list[np.ndarray]:
        source = FileSource(path, video=self._engine.camera is not None)
        tracks = source.tracks()
        if "audio" not in tracks:
            raise MediaError(f"{path}: has no sound to train on; take it out of the manifest")
        scoring = Scoring(self._engine, sorted(tracks), framing=self._framing)
        parts = zip(*[*map(scoring.push, source), scoring.finish()], strict=True)
        rows = self._engine.rows(map(np.concatenate, parts))
        return [np.column_stack([r.present for r in rows]), *(r["features"] for r in rows)]


def _spans(entry: Entry, frames: int) -> list[tuple[int, int]]:
    if not (written := entry.extra.get("word_times", "").split()):
        return []
    try:
        times = np.array([span.split("-") for span in written], float)
    except ValueError:
        times = np.zeros(0)
    if (
        times.shape != (len(entry.text.split()), 2)
        or not (times[:, 0] < times[:, 1]).all()
        or not times.max() <= frames / FRAME_RATE + 0.1
    ):
        raise ConfigError(
            f"{entry.path}: word_times needs START-END for each word, in seconds within the file"
        )
    return [(start, end) for start, end in np.rint(times * FRAME_RATE).astype(int).tolist()]
