"""Word error rates of each stream and each fusion rule, with no rejection."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from lipwise.configs.settings import RecognizerSettings
from lipwise.frontends.media import Decibels, Floats
from lipwise.models.fusion.rules import FixedRule
from lipwise.models.profile import Profile
from lipwise.recognizer.engine import Engine
from lipwise.recognizer.events import Final, Weights
from lipwise.recognizer.recordings import joined_text
from lipwise.training.evaluation.conditions import ALL_NOISES, Condition
from lipwise.training.evaluation.replay import replay
from lipwise.training.evaluation.statistics import (
    REFERENCE_SNR,
    Gain,
    Rate,
    effective_gain,
    error_rate,
    word_errors,
)

FIXED_AUDIO_WEIGHTS = (0.1, 0.3, 0.5, 0.7, 0.9)
BEST_FIXED = "best fixed"


@dataclass
class Tally:
    """One condition's outcomes: per system, the errors in each recording."""

    words: list[int] = field(default_factory=list)
    errors: dict[str, list[int]] = field(default_factory=lambda: defaultdict(list))
    audio_weights: list[float] = field(default_factory=list)
    snr_errors: list[float] = field(default_factory=list)

    def add(self, other: Tally) -> None:
        self.words += other.words
        self.audio_weights += other.audio_weights
        self.snr_errors += other.snr_errors
        for system, errors in other.errors.items():
            self.errors[system] += errors


@dataclass(frozen=True)
class Result:
    """`audio_weight` and `snr_error_db` (`snr_db`'s mean absolute error) are over the words."""

    condition: Condition
    wer: dict[str, Rate]
    best_fixed_weight: float | None
    audio_weight: float | None
    snr_error_db: float | None


@dataclass(frozen=True)
class ErrorRates:
    results: list[Result]
    gains: dict[str, Gain]


class Systems:
    """Each stream and each rule of `engine`, forced to the best sentence of its grammar."""

    def __init__(self, engine: Engine, profile: Profile | None) -> None:
        bundle = engine.bundle
        media = np.array([stream.medium == "audio" for stream in bundle.streams])
        fixed = {
            f"fixed {weight}": FixedRule(weights=np.where(media, weight, 1 - weight))
            for weight in FIXED_AUDIO_WEIGHTS
        }
        with_fixed = bundle.model_copy(update={"rules": bundle.rules | fixed})
        self._engine = Engine(engine.settings.changed(reject=False, learn=False), with_fixed)
        self._grammar, self._profile = engine.compile(), profile

    def _systems(self, has_video: bool) -> Iterator[tuple[str, RecognizerSettings]]:
        settings = self._engine.settings
        yield "audio", settings.changed(streams=["audio"])
        if has_video:
            yield "video", settings.changed(streams=["video"])
            for rule in self._engine.bundle.rules:
                yield rule, settings.changed(fusion=rule)

    def tally(
        self, text: str, heard: dict[Condition, list[Floats]], has_video: bool
    ) -> dict[Condition, Tally]:
        """`heard` holds one recording's rows in each condition."""
        tallies, systems = dict[Condition, Tally](), dict(self._systems(has_video))
        usual = self._engine.bundle.rule if has_video else "audio"
        for condition, rows in heard.items():
            tally = Tally([len(text.split())])
            for system, settings in systems.items():
                if system == "video" and tallies:
                    tally.errors[system] += next(iter(tallies.values())).errors[system]
                    continue
                events = replay(self._engine, self._grammar, settings, rows, self._profile)
                finals = [event for event in events if isinstance(event, Final)]
                tally.errors[system].append(word_errors(text, joined_text(finals)))
                if system == usual:
                    self._note_weights(tally, condition, finals, events)
            tallies[condition] = tally
        return tallies

    def _note_weights(
        self, tally: Tally, condition: Condition, finals: list[Final], events: Sequence[object]
    ) -> None:
        spans = [(final.words[0].start, final.words[-1].end) for final in finals if final.words]
        first = self._engine.bundle.streams[0].name
        for event in events:
            if isinstance(event, Weights) and any(a < event.time <= b for a, b in spans):
                tally.audio_weights.append(event.weights[first])
                if (
                    event.snr_db is not None
                    and condition.snr is not None
                    and not condition.switching
                ):
                    tally.snr_errors.append(abs(event.snr_db - condition.snr))


def summarise(recordings: Iterable[dict[Condition, Tally]]) -> ErrorRates:
    """Pool recordings. Each level is also pooled over the noises, with a recording as one draw."""
    totals: dict[Condition, Tally] = defaultdict(Tally)
    for tallies in recordings:
        pooled: dict[Condition, Tally] = defaultdict(Tally)
        for condition, tally in tallies.items():
            pooled[condition.pooled].add(tally)
            if condition.snr is not None:
                totals[condition].add(tally)
        for condition, tally in pooled.items():
            tally.words = [sum(tally.words)]
            tally.errors = {system: [sum(errors)] for system, errors in tally.errors.items()}
            totals[condition].add(tally)
    results = [_result(condition, tally) for condition, tally in totals.items()]
    results.sort(key=lambda result: result.condition.order())
    return ErrorRates(results, _gains(results))


def _result(condition: Condition, tally: Tally) -> Result:
    # A system that some recordings could not run, for lack of video, is left out.
    errors = {name: e for name, e in tally.errors.items() if len(e) == len(tally.words)}
    fixed = {weight: errors.pop(f"fixed {weight}", None) for weight in FIXED_AUDIO_WEIGHTS}
    best = None
    if "video" in errors:
        choices = {w: e or [] for w, e in fixed.items()} | {
            0.0: errors["video"],
            1.0: errors["audio"],
        }
        best = min(choices, key=lambda weight: sum(choices[weight]))
        errors[BEST_FIXED] = choices[best]
    means = [
        round(float(np.mean(x)), 2) if x else None for x in (tally.audio_weights, tally.snr_errors)
    ]
    return Result(
        condition, {n: error_rate(e, tally.words) for n, e in errors.items()}, best, *means
    )


def _gains(results: list[Result]) -> dict[str, Gain]:
    steady = {
        result.condition.snr: result.wer
        for result in results
        if result.condition.noise == ALL_NOISES
        and result.condition.snr is not None
        and not result.condition.switching
    }
    if (
        not steady
        or not min(steady) < REFERENCE_SNR <= max(steady)
        or "video" not in results[0].wer
    ):
        return {}

    def curve(system: str) -> dict[Decibels, float]:
        return {snr: wer[system].percent for snr, wer in steady.items()}

    video = results[0].wer["video"].percent
    fused = [system for system in results[0].wer if system not in ("audio", "video")]
    return {system: effective_gain(curve("audio"), curve(system), video) for system in fused}
