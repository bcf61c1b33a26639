"""Refit the lip network's layers for one face."""

import numpy as np
from numba import njit

from lipwise.models.lip_layers import Convolutions, LipLayers
from lipwise.models.phones import STATE_COUNT
from lipwise.models.stored import Floats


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
    """RMSprop on `LipLayers`, one small batch at a time."""

    def __init__(self, layers: LipLayers, rate: float) -> None:
        self._layers, self._rate, self._steps = layers, rate, 0
        self._rng = np.random.default_rng(0)
        self._squares = {name: np.zeros_like(layers.weights[name]) for name in layers.refitted}

    def step(self, features: Floats, states: np.ndarray, offsets: Floats) -> None:
        self._steps += 1
        share = np.float32(max(1 / self._steps, 0.05))
        rate = np.float32(self._rate * min(self._steps / 4, 1) / (1 + self._steps / 30))
        for name, gradient in self._layers.gradients(features, states, offsets, self._rng).items():
            _descend(self._layers.weights[name], gradient, self._squares[name], share, rate)


def compile_kernels() -> None:
    """Refit a toy, so that the first face to be learned does not wait for numba."""
    plan = Convolutions(normalised=True)
    shapes = {"project": (2, 1), "states": (2, 2 * STATE_COUNT)}
    weights = {name: np.ones(shapes.get(name, (4, 1)), np.float32) for name in plan.layer_names}
    features, offsets = np.ones((1, 1), np.float32), np.zeros(STATE_COUNT, np.float32)
    Refitter(LipLayers(weights, plan), 0.0).step(features, np.zeros(2, int), offsets)
