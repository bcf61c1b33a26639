"""Score a recording once, then replay its rows through the later stages as often as needed."""

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from lipwise.configs.settings import RecognizerSettings
from lipwise.frontends.clock import Downmix, Resampler
from lipwise.frontends.files import FileSource, read_audio
from lipwise.frontends.media import SAMPLE_RATE, AudioChunk, Floats, Media, VideoFrame
from lipwise.models.profile import Profile
from lipwise.recognizer.engine import CompiledGrammar, Engine
from lipwise.recognizer.events import Event
from lipwise.recognizer.recognizer import Recognizer
from lipwise.recognizer.stages.scoring import Scoring
from lipwise.recognizer.stages.utterance import Utterance
from lipwise.recognizer.stages.verdict import Verdict


def score(
    engine: Engine, media: Iterable[Media], streams: list[str], reference_channel: int | None = None
) -> list[Floats]:
    """Each stream's rows for a whole recording."""
    scoring = Scoring(engine, streams, reference_channel=reference_channel)
    pieces = [*map(scoring.push, media), scoring.finish()]
    return [np.concatenate(stream) for stream in zip(*pieces, strict=True)]


@dataclass(frozen=True)
class Scored:
    """A recording's sound, and its rows. Only the video streams' rows are meant to be used.

    `played` is the reference channel, if the settings name one.
    """

    samples: Floats
    rows: list[Floats]
    played: Floats | None

    def hearing(self, engine: Engine, samples: Floats) -> list[Floats]:
        """The rows of this recording, had its sound been `samples`."""
        reference = None
        if self.played is not None:
            samples, reference = np.column_stack([samples, self.played]), 2
        heard = score(engine, [AudioChunk(samples, SAMPLE_RATE, 0.0)], ["audio"], reference)
        return [
            new if stream.medium == "audio" or not self.rows else seen[: len(new)]
            for stream, new, seen in zip(
                engine.bundle.streams, heard, self.rows or heard, strict=True
            )
        ]


def score_file(engine: Engine, path: Path, cache: Path | None = None) -> Scored:
    """With `cache`, the video's rows are kept there, under the file's and the model's hash."""
    source, resample, sound = FileSource(path), Resampler(), list[Floats]()
    reference = engine.settings.reference_channel
    microphone = Downmix(engine.settings.channel, without=reference)
    has_video = engine.camera is not None and "video" in source.tracks()
    stored = None
    if cache and has_video:
        video = [stream for stream in engine.bundle.streams if stream.medium == "video"]
        identity = [(s.model_dump_json(), getattr(s.scorer, "fingerprint", "")) for s in video]
        watching = (engine.bundle.mesh_interval, engine.bundle.sparing, engine.settings.framing)
        digest = hashlib.sha256(repr((identity, watching)).encode() + path.read_bytes()).hexdigest()
        stored = cache / f"{digest[:32]}.npz"
    needs_video = has_video and not (stored and stored.exists())

    def media() -> Iterable[Media]:
        for item in FileSource(path, video=needs_video):
            if isinstance(item, VideoFrame):
                yield item
            else:
                sound.append(resample(replace(item, samples=microphone(item.samples))))
                yield replace(item, samples=np.zeros_like(item.samples))

    rows: list[Floats] = []
    if needs_video:
        rows = score(engine, media(), ["audio", "video"])
        if stored:
            stored.parent.mkdir(parents=True, exist_ok=True)
            np.savez(stored.with_suffix(".part.npz"), *rows)
            stored.with_suffix(".part.npz").replace(stored)
    else:
        list(media())
        if stored:
            with np.load(stored) as kept:
                rows = list(kept.values())
    played = read_audio(path, reference) if reference else None
    return Scored(np.concatenate([*sound, resample.drain()]), rows, played)


def replay(
    engine: Engine,
    grammar: CompiledGrammar,
    settings: RecognizerSettings,
    rows: list[Floats],
    profile: Profile | None = None,
    on_verdict: Callable[[Utterance, Verdict], None] | None = None,
) -> list[Event]:
    recognizer = Recognizer(
        grammar, engine=engine, settings=settings, profile=profile, on_verdict=on_verdict
    )
    return recognizer.push_scores(rows) + recognizer.flush()
