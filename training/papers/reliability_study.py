"""What Makkook's L and R are worth: isolated words, weighed by each of several measures in turn.

Each stream ranks the words alone. A word then gets one audio weight, a sigmoid of the measure with
a bias, fitted for the likelihood of the right word. So only the measure differs between the rules.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from scipy import optimize, special, stats

from lipwise.frontends.media import Decibels
from lipwise.models.decoding.alignment import align
from lipwise.models.decoding.n_best import n_best
from lipwise.models.fusion.reliability import ReliabilityTracker, dispersion, series_statistics
from lipwise.models.stored import Floats
from lipwise.recognizer.engine import Engine
from lipwise.training.papers import common

FIXED = "One fixed weight"
_CALIBRATION_FRAMES, _CLEAN_SNR, _SHRINKAGE = 4000, 30, 1e-3
# How far behind a word counts as if its frames are too few for it.
_UNSAYABLE = 1000.0


@dataclass(frozen=True)
class Trial:
    """A spoken word in one condition: the state log-likelihoods of the sound, then of the lips.

    `token` numbers the spoken word. `cues` are any further measures to try, by name.
    """

    token: int
    word: str
    snr: Decibels
    scores: Sequence[Floats]
    cues: Mapping[str, Sequence[float]] = field(default_factory=dict)


class _Measured(NamedTuple):
    """Per trial. `words` is (trial, stream, word) log-likelihoods, less each stream's best."""

    tokens: np.ndarray
    snrs: np.ndarray
    truth: np.ndarray
    words: np.ndarray
    cues: dict[str, np.ndarray]

    def right(self, weights: np.ndarray | float) -> np.ndarray:
        return np.asarray(self.fused(weights).argmax(axis=1) == self.truth)

    def fused(self, weights: np.ndarray | float) -> np.ndarray:
        heard, seen = self.words[:, 0], self.words[:, 1]
        return np.asarray(seen + np.reshape(weights, (-1, 1)) * (heard - seen))


# With each rule's audio weights.
type _Weighed = tuple[_Measured, dict[str, np.ndarray]]


class _Ranker:
    def __init__(self, engine: Engine, words: Sequence[str]) -> None:
        self._states, self._words = engine.class_states, list(words)
        self._grammar = engine.compile(words)

    def _classes(self, scores: Floats, stream: int) -> Floats:
        return common.without_silence(scores[:, self._states[:, stream]])

    def true_states(self, clean: Trial) -> np.ndarray | None:
        """(frame, stream)."""
        both = sum(self._classes(scores, stream) for stream, scores in enumerate(clean.scores))
        aligned = align([clean.word], np.asarray(both), self._grammar.hmm_of)
        return self._states[aligned.classes] if aligned else None

    def _ranked(self, scores: Floats, stream: int) -> np.ndarray:
        ranked = np.full(len(self._words), -_UNSAYABLE)
        for one in n_best(self._grammar.graph, self._classes(scores, stream), _UNSAYABLE):
            ranked[self._words.index(one.words[0])] = one.score
        return np.asarray(ranked - ranked.max())

    def measure(self, trials: Sequence[Trial], statistics: Floats) -> _Measured:
        seen = {trial.token: trial.scores[1] for trial in trials}
        lips = {token: self._ranked(scores, 1) for token, scores in seen.items()}
        words = np.array([(self._ranked(t.scores[0], 0), lips[t.token]) for t in trials])
        snrs, frames = np.array([t.snr for t in trials]), [len(t.scores[0]) for t in trials]
        tracked = [
            ReliabilityTracker(statistics)(list(t.scores), np.ones((count, 2), np.float32))
            for t, count in zip(trials, frames, strict=True)
        ]
        by_frame = np.log1p([each.mean(axis=0) for each in tracked])
        by_word = np.log1p(np.apply_along_axis(dispersion, 2, words) / np.c_[frames])
        cues = {
            FIXED: np.zeros((len(trials), 0)),
            "L of states": by_frame[:, 2:],
            "L and R of states": by_frame,
            "L of words": by_word,
            "The true SNR": np.c_[np.minimum(snrs, _CLEAN_SNR)],
        }
        for name in trials[0].cues:
            cues[name] = np.array([trial.cues[name] for trial in trials])
            cues[f"{name}, and L of words"] = np.hstack([cues[name], by_word])
        truth = np.array([self._words.index(trial.word) for trial in trials])
        return _Measured(np.array([t.token for t in trials]), snrs, truth, words, cues)


def _statistics(trials: Sequence[Trial]) -> Floats:
    streams = zip(*(trial.scores for trial in trials), strict=True)
    series = (np.array([*map(dispersion, np.concatenate(scores))]) for scores in streams)
    return np.stack(list(map(series_statistics, series)))


def _temperature(scores: Floats, states: np.ndarray) -> Callable[[Floats], Floats]:
    """Makes a frame's posteriors honest. How far to flatten them follows the best state's own
    likelihood, which falls where a frame is unlike all that the model was trained on.
    """
    usual, spread = np.median(scores.max(axis=1)), scores.max(axis=1).std()

    def scaled(frames: Floats, a: float, b: float) -> Floats:
        best = frames.max(axis=1, keepdims=True)
        return np.asarray((frames - best) * np.exp(a + b * (best - usual) / spread), np.float32)

    step = -(-len(scores) // _CALIBRATION_FRAMES)
    some, true = scores[::step], states[::step, None]

    def cost(point: np.ndarray) -> float:
        posteriors = special.log_softmax(scaled(some, *point), axis=1)
        return -float(np.take_along_axis(posteriors, true, 1).mean(dtype=float))

    best = optimize.minimize(cost, [-1.0, 0.5], method="Nelder-Mead", tol=1e-3).x
    return lambda frames: scaled(frames, *best)


def _calibration(ranker: _Ranker, fitting: Sequence[Trial]) -> Callable[[Trial], Trial]:
    truth = {t.token: ranker.true_states(t) for t in fitting if t.snr == np.inf}
    known = [(t, states) for t in fitting if (states := truth[t.token]) is not None]
    states = np.concatenate([own for _, own in known])
    flatten = [
        _temperature(np.concatenate([t.scores[stream] for t, _ in known]), states[:, stream])
        for stream in range(2)
    ]
    return lambda t: replace(t, scores=[f(own) for f, own in zip(flatten, t.scores, strict=True)])


def _weights(cue: str, fitting: _Measured, tested: _Measured) -> np.ndarray:
    """The audio weights of the `tested` trials."""
    mean, spread = fitting.cues[cue].mean(axis=0), fitting.cues[cue].std(axis=0) + 1e-9

    def weights(point: np.ndarray, trials: _Measured) -> np.ndarray:
        return np.asarray(special.expit(point[1] + (trials.cues[cue] - mean) / spread @ point[2:]))

    def cost(point: np.ndarray) -> float:
        odds = np.exp(point[0]) * fitting.fused(weights(point, fitting))
        true = np.take_along_axis(special.log_softmax(odds, axis=1), fitting.truth[:, None], 1)
        return float(_SHRINKAGE * point[1:] @ point[1:] - true.mean())

    start = np.r_[-np.log(-np.median(fitting.words) + 1), np.zeros(1 + len(mean))]
    return weights(optimize.minimize(cost, start, method="L-BFGS-B").x, tested)


def study(
    engine: Engine, words: Sequence[str], folds: Iterable[tuple[list[Trial], list[Trial]]]
) -> list[str]:
    """Two tables. A fold is the trials to fit on, clean ones among them, and those to test."""
    ranker = _Ranker(engine, words)
    found: dict[str, list[_Weighed]] = {"raw": [], "calibrated": []}
    for fold in folds:
        calibrated = _calibration(ranker, fold[0])
        for scores, trials in (
            ("raw", fold),
            ("calibrated", [list(map(calibrated, part)) for part in fold]),
        ):
            statistics = _statistics(trials[0])
            fitting, tested = (ranker.measure(part, statistics) for part in trials)
            found[scores].append((tested, {c: _weights(c, fitting, tested) for c in tested.cues}))
    pooled = {scores: _joined(parts) for scores, parts in found.items()}
    return [_rules_table(pooled), _measures_table({s: both[0] for s, both in pooled.items()})]


def _joined(parts: list[_Weighed]) -> _Weighed:
    def by_name(tables: list[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
        return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}

    tokens, snrs, truth, words = (np.concatenate([m[at] for m, _ in parts]) for at in range(4))
    cues, weights = by_name([m.cues for m, _ in parts]), by_name([w for _, w in parts])
    return _Measured(tokens, snrs, truth, words, cues), weights


def _rules_table(pooled: dict[str, _Weighed]) -> str:
    def by_token(trials: _Measured, weights: np.ndarray | float) -> np.ndarray:
        right = trials.right(weights)
        return np.array([right[trials.tokens == n] for n in np.unique(trials.tokens)], float).T

    rows: dict[str, list[object]] = {}
    for scores, (trials, weights) in pooled.items():
        fixed, ends = by_token(trials, weights[FIXED]), (trials.snrs.min(), np.inf)
        for cue, own in weights.items():
            right = by_token(trials, own)
            shares = " to ".join(f"{own[trials.snrs == snr].mean():.2f}" for snr in ends)
            lead = "" if cue == FIXED else common.paired_lead(right, fixed)
            rows[f"{cue}, {scores}"] = [common.accuracy(right), lead, shares]
    columns = ["Right, %", "Lead over the fixed weight", "Audio weight, noisiest to clean"]
    return common.table("Measure, scores", columns, rows)


def _measures_table(measured: dict[str, _Measured]) -> str:
    """AUC is how often a measure is higher for a word that sound alone gets right than for one
    that it gets wrong.
    """
    raw = measured["raw"]
    levels = np.unique(raw.snrs)
    rows = {
        f"{name} alone, % right": [
            *(f"{100 * raw.right(weight)[raw.snrs == snr].mean():.0f}" for snr in levels),
            "",
        ]
        for name, weight in (("Sound", 1.0), ("Lips", 0.0))
    }
    for scores, trials in measured.items():
        for cue in ("L of states", "L of words"):
            heard, right = np.expm1(trials.cues[cue][:, 0]), trials.right(1.0)
            wins = stats.mannwhitneyu(heard[right], heard[~right]).statistic
            rows[f"The sound's {cue}, {scores}"] = [
                *(f"{heard[trials.snrs == snr].mean():.2f}" for snr in levels),
                f"{wins / (right.sum() * (~right).sum()):.2f}",
            ]
    return common.table("", [*map(common.level_name, levels), "AUC"], rows)
