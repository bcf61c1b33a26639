"""Refit the lip network's layers for one face."""

import numpy as np
from numba import njit

from lipwise.models.grammar.phones import STATE_COUNT
from lipwise.models.scorers import lip_templates
from lipwise.models.scorers.lip_layers import Convolutions, LipLayers, StreamingLayers
from lipwise.models.scorers.rows import posteriors
from lipwise.models.stored import Floats

# The rate falls, but only so far, for a stream goes on learning.
_RATE, _SLOWEST = 2e-3, 11
_CERTAIN = np.eye(STATE_COUNT, dtype=np.float32)


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _descend(
    weights: Floats, gradient: Floats, squares: Floats, share: np.float32, rate: np.float32
) -> None:
    for row in range(len(weights)):
        for unit in range(weights.shape[1]):
            slope = gradient[row, unit]
            squares[row, unit] += share * (slope * slope - squares[row, unit])
            weights[row, unit] -= rate * slope / (np.sqrt(squares[row, unit]) + np.float32(0.05))


class Refitter:
    """RMSprop on `layers`, one phrase at a time.

    A few phrases would make the layers forget other words. So each step also shows half of the
    phrase backwards, as speech that it lacks, and there the layers must answer as `original` does.
    """

    def __init__(self, layers: LipLayers, original: LipLayers) -> None:
        self._layers, self._original, self._steps = layers, original, 0
        self._rng = np.random.default_rng(0)
        self._squares = {name: np.zeros_like(layers.weights[name]) for name in layers.refitted}

    def step(self, features: Floats, states: np.ndarray, offsets: Floats) -> None:
        self._steps += 1
        share = np.float32(max(1 / self._steps, 0.05))
        rate = np.float32(_RATE * min(self._steps / 4, 1) / min(1 + self._steps / 30, _SLOWEST))
        half = (len(features) + 1) // 2
        backwards = features[::-1][self._rng.integers(half) :][:half].copy()
        answers = posteriors(self._original.forward(backwards, self._original.memory())[0], offsets)
        shown, targets = np.vstack([backwards, features]), np.vstack([answers, _CERTAIN[states]])
        for name, gradient in self._layers.gradients(shown, targets, offsets, self._rng).items():
            _descend(self._layers.weights[name], gradient, self._squares[name], share, rate)


def compile_kernels() -> None:
    """Refit and match a toy, so that the first face to be learned does not wait for numba."""
    plan = Convolutions(normalised=True)
    shapes = {"project": (2, 1), "states": (2, 2 * STATE_COUNT)}
    weights = {name: np.ones(shapes.get(name, (4, 1)), np.float32) for name in plan.layer_names}
    features, offsets = np.ones((1, 1), np.float32), np.zeros(STATE_COUNT, np.float32)
    toy = LipLayers(weights, plan)
    Refitter(toy, toy).step(features, np.zeros(2, int), offsets)
    StreamingLayers(weights, plan).forward(features, toy.memory())
    lip_templates.compile_kernels()
