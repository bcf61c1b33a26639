"""Fit confidence: the chance that a meaning is right, and that it was a command at all."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.neural_network import MLPClassifier

from lipwise.models.decoding.confidence import Calibration, amount
from lipwise.models.profile import Profile
from lipwise.models.stored import Floats
from lipwise.recognizer.engine import Engine
from lipwise.recognizer.stages.ranking import NBest, rank
from lipwise.recognizer.stages.utterance import Utterance
from lipwise.training.evaluation.replay import replay

# Talk and noise last for hours, where commands take seconds. Near misses are drawn far more often
# than people say them.
_WEIGHTS = {"talk": 4.0, "noise": 8.0, "near miss": 0.25, "other word": 0.3}
_FITS = 8
# With less than this left unexplained around them, words stand alone.
_ALONE = 10.0


@dataclass(frozen=True)
class Attempt:
    """Someone says `text`, scored as `rows`, to a recognizer with `grammar`. If `in_parts`, it may
    rightly be split at its pauses. `talk` is what is said instead, if that is meant for nobody.
    """

    kind: str
    grammar: str | list[str]
    rows: list[Floats]
    text: str
    in_parts: bool = False
    profile: Profile | None = None
    streams: list[str] | None = None
    pronunciations: dict[str, str | list[str]] | None = None
    talk: str = ""


@dataclass(frozen=True)
class Example:
    """One of an attempt's utterances. The one with the most speech `is_main`."""

    attempt: Attempt
    is_main: bool
    utterance: Utterance
    n_best: NBest

    def is_right(self, words: list[str]) -> bool:
        if self.attempt.in_parts:
            return f" {' '.join(words)} " in f" {self.attempt.text} "
        heard, said = map(self.utterance.grammar.meanings, (words, self.attempt.text.split()))
        return bool(said) and said[0].key in [meaning.key for meaning in heard]

    @property
    def is_a_command_in_talk(self) -> bool:
        """Talk may hold a sentence of the grammar between pauses. No listener could reject it."""
        said = f" {' '.join(self.n_best.candidates[0].words)} " in f" {self.attempt.talk} "
        alone = amount(self.n_best.features, "outside_deficit") < _ALONE
        return said and alone and not amount(self.n_best.features, "talk_just_before")

    @property
    def weight(self) -> float:
        return _WEIGHTS.get(self.attempt.kind, 1.0)

    @property
    def labels(self) -> tuple[bool, bool]:
        """What a `Calibration` predicts."""
        right, said = self.is_right(self.n_best.candidates[0].words), self.attempt.text.split()
        return right, right or (self.is_main and bool(self.utterance.grammar.meanings(said)))


def examples(engine: Engine, attempts: Iterable[Attempt]) -> Iterator[Example]:
    """Each utterance of each attempt, as the first pass ranks it."""
    engine = Engine(bundle=engine.bundle.model_copy(update={"second_pass": None}))
    heard: list[Utterance] = []
    for attempt in attempts:
        settings = engine.settings.changed(
            learn=False, streams=attempt.streams, pronunciations=attempt.pronunciations
        )
        grammar = engine.compile(attempt.grammar, settings)
        replay(
            engine, grammar, settings, attempt.rows, attempt.profile, lambda u, _: heard.append(u)
        )
        main = max(heard, key=lambda u: (u.fused.max(axis=1) - u.fused[:, 0]).sum(), default=None)
        for utterance in heard:
            if not utterance.cut and (n_best := rank(utterance, engine)):
                example = Example(attempt, utterance is main, utterance, n_best)
                if not example.is_a_command_in_talk:
                    yield example
        heard.clear()


def fit_calibration(found: Iterable[Example]) -> Calibration:
    rows = [(example.n_best.features, example.labels, example.weight) for example in found]
    features, labels, weights = zip(*rows, strict=True)
    return fit_network(np.stack(features), labels, weights)


def fit_network(
    features: Floats,
    labels: Sequence[object],
    weights: Sequence[float],
    units: int = 6,
    penalty: float = 6.0,
) -> Calibration:
    """The mean log-odds of a few fits, for each alone depends much on where it starts."""
    mean, spread = features.mean(axis=0, dtype=float), features.std(axis=0) + 1e-3
    nets = [
        MLPClassifier(
            (units,), "tanh", solver="lbfgs", alpha=penalty, max_iter=100, random_state=seed
        ).fit((features - mean) / spread, labels, weights)
        for seed in range(_FITS)
    ]
    hidden = np.hstack([net.coefs_[0] for net in nets]) / spread[:, None]
    hidden[~features.any(axis=0)] = 0
    return Calibration(
        hidden=hidden,
        hidden_bias=np.hstack([net.intercepts_[0] for net in nets]) - mean @ hidden,
        slopes=np.vstack([net.coefs_[1] for net in nets]) / _FITS,
        bias=np.mean([net.intercepts_[1] for net in nets], axis=0),
    )
