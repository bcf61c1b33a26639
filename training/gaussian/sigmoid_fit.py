"""Fit Makkook's sigmoids for conditional likelihood (Eq. 14 to 16)."""

from dataclasses import dataclass

import numpy as np
import pygad

from lipwise.models.fusion.rules import Cues, SigmoidRule, share_out
from lipwise.models.scorers.rows import Roles, StreamRows
from lipwise.models.stored import Floats, Indices

# A handful of parameters needs no more frames than this, and every candidate visits them all.
MOST_FRAMES = 4000
_POPULATION, _GENERATIONS = 32, 80
_DESCENT_STEPS = 300
# Subnormal numbers are slow, and a class this far behind counts for nothing.
_NEGLIGIBLE = np.float32(-60)


@dataclass(frozen=True)
class LabelledFrames:
    """Frames in which every stream is present.

    `scores` is (frame, stream, class) log-likelihoods, `reliability` what `ReliabilityTracker`
    gives, and `classes` the true class of each frame.
    """

    scores: Floats
    reliability: Floats
    classes: Indices

    def sample(self, count: int, seed: int = 0) -> LabelledFrames:
        kept = np.random.default_rng(seed).permutation(len(self.classes))[:count]
        return LabelledFrames(self.scores[kept], self.reliability[kept], self.classes[kept])


def conditional_likelihood(rule: SigmoidRule, frames: LabelledFrames) -> float:
    """The mean log-posterior of the true class under the rule's weights."""
    return _Objective(frames).value(rule.slopes)


def fit_genetic(frames: LabelledFrames, seed: int = 0) -> SigmoidRule:
    """The paper's proposal: all 2S^2 slopes, on R and L, by a genetic algorithm."""
    objective = _Objective(frames.sample(MOST_FRAMES, seed))
    shape, unit = objective.shape, objective.unit
    search = pygad.GA(
        fitness_func=lambda _search, genes, _index: objective.value(genes.reshape(shape) * unit),
        num_genes=shape[0] * shape[1],
        sol_per_pop=_POPULATION,
        num_generations=_GENERATIONS,
        num_parents_mating=_POPULATION // 2,
        parent_selection_type="tournament",
        crossover_type="uniform",
        keep_elitism=2,
        init_range_low=-1,
        init_range_high=1,
        mutation_probability=0.3,
        random_mutation_min_val=-0.3,
        random_mutation_max_val=0.3,
        random_seed=seed,
        suppress_warnings=True,
    )
    search.run()
    genes = search.best_solution(search.last_generation_fitness)[0]
    return SigmoidRule(slopes=genes.reshape(shape) * unit)


def fit_descent(frames: LabelledFrames, seed: int = 0) -> SigmoidRule:
    """The paper's baseline: the slopes on L alone, by gradient descent from equal weights."""
    objective = _Objective(frames.sample(MOST_FRAMES, seed))
    on_dispersion = np.arange(objective.shape[1]) >= objective.shape[0]
    slopes, rate = np.zeros(objective.shape, np.float32), 1.0
    best = objective.value(slopes)
    for _ in range(_DESCENT_STEPS):
        tried = slopes + rate * objective.gradient(slopes) * objective.unit**2 * on_dispersion
        if (value := objective.value(tried)) > best:
            slopes, best, rate = tried, value, rate * 1.3
        elif (rate := rate / 2) < 1e-6:
            break
    return SigmoidRule(slopes=slopes)


class _Objective:
    def __init__(self, frames: LabelledFrames) -> None:
        count, streams, _ = frames.scores.shape
        self.shape = (streams, 2 * streams)
        # The slope that moves a sigmoid's input by about 1, whatever the scorers' scale.
        self.unit = 1 / (np.sqrt(np.square(frames.reliability).mean(axis=0)) + 1e-6)
        true = frames.scores[np.arange(count), :, frames.classes]
        self._leads = np.asarray(frames.scores - true[:, :, None], np.float32)
        self._cues = Cues(StreamRows([], Roles()), frames.reliability, None)
        self._present = np.ones((count, streams), np.float32)

    def value(self, slopes: np.ndarray) -> float:
        odds, top = self._odds(self._weights(slopes)[1])
        return -float((np.log(odds.sum(axis=1)) + top).mean(dtype=np.float64))

    def gradient(self, slopes: np.ndarray) -> np.ndarray:
        sigmoids, weights = self._weights(slopes)
        odds, _ = self._odds(weights)
        by_weight = -(self._leads @ odds[:, :, None])[:, :, 0] / odds.sum(axis=1, keepdims=True)
        centred = by_weight - (weights * by_weight).sum(axis=1, keepdims=True)
        by_input = weights * (1 - sigmoids) * centred
        return np.asarray(by_input.T @ self._cues.reliability / len(odds))

    def _weights(self, slopes: np.ndarray) -> tuple[Floats, Floats]:
        sigmoids = SigmoidRule(slopes=slopes)(self._cues).astype(np.float32)
        return sigmoids, share_out(sigmoids, self._present)[:, :, 0]

    def _odds(self, weights: Floats) -> tuple[Floats, Floats]:
        """Each class's odds against the best, and the best's log-odds against the true class."""
        fused = np.einsum("fs,fsc->fc", weights, self._leads)
        top = fused.max(axis=1)
        fused -= top[:, None]
        return np.exp(np.maximum(fused, _NEGLIGIBLE, out=fused), out=fused), top
