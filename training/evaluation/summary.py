"""All that was measured on a manifest, pooled."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from lipwise.recognizer.engine import Engine
from lipwise.training.evaluation.conditions import ALL_NOISES, Condition
from lipwise.training.evaluation.confusions import Confusion, confusions
from lipwise.training.evaluation.error_rates import ErrorRates, summarise
from lipwise.training.evaluation.evaluator import Measured
from lipwise.training.evaluation.outcomes import Judged, Outcome, shares
from lipwise.training.evaluation.sensitivity import Point, curve, recommended
from lipwise.training.evaluation.statistics import Share


@dataclass(frozen=True)
class Outcomes:
    """Of the recordings of `commands`, and of the `others`, which should be rejected."""

    condition: Condition
    commands: dict[Outcome, Share]
    others: dict[Outcome, Share]


@dataclass(frozen=True)
class Curve:
    condition: Condition
    points: list[Point]


@dataclass(frozen=True)
class Miss:
    path: str
    outcome: Outcome
    said: str
    heard: str


@dataclass(frozen=True)
class Summary:
    """`recommended`, `confusions` and `misses` are of the recordings with no noise added."""

    sensitivity: float
    outcomes: list[Outcomes]
    curves: list[Curve]
    recommended: Point
    confusions: list[Confusion]
    confusions_in_noise: list[Confusion]
    misses: list[Miss]
    error_rates: ErrorRates

    @classmethod
    def of(cls, recordings: Iterable[Measured], engine: Engine) -> Summary:
        measured, trials = list(recordings), defaultdict[Condition, list[Judged]](list)
        for condition, judged in (pair for one in measured for pair in one.judged.items()):
            for group in {condition, condition.pooled}:
                trials[group].append(judged)
        ordered, current = sorted(trials, key=Condition.order), engine.settings.sensitivity
        levels = [condition for condition in ordered if condition.noise == ALL_NOISES]
        curves = [Curve(c, curve(trials[c], current, engine.bundle.tuning.verdict)) for c in levels]
        clean = trials[Condition()]
        return cls(
            current,
            [_outcomes(condition, trials[condition]) for condition in ordered],
            curves,
            recommended(curves[0].points, current),
            confusions(clean),
            confusions(one for level in levels[1:] for one in trials[level]),
            [Miss(one.name, one.outcome, one.said, one.result) for one in clean if one.is_amiss],
            summarise(one.tallies for one in measured),
        )


def _outcomes(condition: Condition, judged: list[Judged]) -> Outcomes:
    commands, others = ([j for j in judged if bool(j.truth) == kind] for kind in (True, False))
    return Outcomes(condition, shares(commands), shares(others))
