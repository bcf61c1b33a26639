"""The lip network's last layers in numpy, so that they can be refitted for a new face.

They take the picture encoder's features per tick: one projection, residual causal convolutions, and
logits for the tick's two frames. Each matrix's last row is its bias.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from lipwise.models.grammar.phones import STATE_COUNT, viseme_states
from lipwise.models.scorers.rows import posteriors
from lipwise.models.stored import Floats, Stored

_VISEME_SHARE, _FLOOR_SHARE = 0.15, 0.01


def _softening() -> Floats:
    """Spreads some of each state's posterior over its look-alikes, and a little over all states.

    A phone that training never showed then scores as its viseme class does.
    """
    alike = viseme_states()[:, None] == viseme_states()
    own = (1 - _VISEME_SHARE - _FLOOR_SHARE) * np.eye(STATE_COUNT)
    spread = _VISEME_SHARE * alike / alike.sum(axis=1, keepdims=True)
    floor = _FLOOR_SHARE / alike.sum(axis=1) / (viseme_states().max() + 1)
    return np.asarray(own + spread + floor, np.float32)


SOFTENING = _softening()


def log_posteriors(logits: Floats) -> Floats:
    softened: Floats = np.log(posteriors(logits) @ SOFTENING)
    return softened


class Convolutions(Stored):
    """Each one's step between its three taps, and whether a layer norm comes before them."""

    dilations: tuple[int, ...] = (1, 2, 3)
    normalised: bool = False

    @property
    def layer_names(self) -> list[str]:
        return ["project", *(f"temporal{n}" for n in range(len(self.dilations))), "states"]


class _Trace(NamedTuple):
    """What a convolution's gradient needs. `scales` are those of its layer norm."""

    taps: Floats
    gates: Floats
    scales: Floats


@njit(cache=True, nogil=True, fastmath=True)
def _normalise(x: Floats, scales: Floats) -> None:
    for tick in range(len(x)):
        total = squares = 0.0
        for value in x[tick]:
            total, squares = total + value, squares + value * value
        mean = total / x.shape[1]
        scales[tick, 0] = (squares / x.shape[1] - mean * mean + 1e-5) ** -0.5
        for unit in range(x.shape[1]):
            x[tick, unit] = (x[tick, unit] - mean) * scales[tick, 0]


@njit(cache=True, nogil=True)
def _tap(x: Floats, past: Floats, normalised: bool, taps: Floats, scales: Floats) -> None:
    """Fill in a convolution's three inputs side by side, and move `past` on."""
    (ticks, width), step = x.shape, len(past) // 2
    seen = np.empty((2 * step + ticks, width), x.dtype)
    for tick in range(len(seen)):
        source = tick - 2 * step
        for unit in range(width):
            seen[tick, unit] = past[tick, unit] if source < 0 else x[source, unit]
    if normalised:
        _normalise(seen[2 * step :], scales)
    for tick in range(ticks):
        for tap in range(3):
            for unit in range(width):
                taps[tick, tap * width + unit] = seen[tick + tap * step, unit]
    for tick in range(2 * step):
        for unit in range(width):
            past[tick, unit] = seen[ticks + tick, unit]


@njit(cache=True, nogil=True)
def _add_gated(x: Floats, drive: Floats, gates: Floats) -> None:
    """`gates` comes with each unit's dropout, and is closed where `drive` is not positive."""
    for tick in range(len(x)):
        for unit in range(x.shape[1]):
            gates[tick, unit] *= drive[tick, unit] > 0
            x[tick, unit] += drive[tick, unit] * gates[tick, unit]


@njit(cache=True, nogil=True, fastmath=True)
def _apply_to_few(
    inputs: Floats, levels: np.ndarray, scales: Floats, biases: Floats, outputs: Floats
) -> None:
    """BLAS copies the whole matrix first, which for a block's ticks takes longer than the sums."""
    outputs.fill(0)
    for row in range(inputs.shape[1]):
        for tick in range(len(inputs)):
            value = inputs[tick, row]
            for unit in range(levels.shape[1] if value else 0):
                outputs[tick, unit] += value * np.float32(levels[row, unit])
    for tick in range(len(inputs)):
        for unit in range(levels.shape[1]):
            outputs[tick, unit] = outputs[tick, unit] * scales[unit] + biases[unit]


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _quantise(matrix: Floats, levels: np.ndarray, scales: Floats) -> None:
    scales.fill(1e-12)
    for row in range(len(levels)):
        for unit in range(len(scales)):
            scales[unit] = max(scales[unit], abs(matrix[row, unit]) / np.float32(127))
    for row in range(len(levels)):
        for unit in range(len(scales)):
            levels[row, unit] = np.int32(np.rint(matrix[row, unit] / scales[unit]))


def _gradient(inputs: Floats, errors: Floats) -> Floats:
    """Of a matrix whose last row is its bias."""
    gradient: Floats = np.column_stack([inputs, np.ones(len(inputs), inputs.dtype)]).T @ errors
    return gradient


class LipLayers:
    def __init__(self, weights: dict[str, Floats], convolutions: Convolutions) -> None:
        self.weights = weights
        self._dilations, self._normalised = convolutions.dilations, convolutions.normalised

    @property
    def refitted(self) -> list[str]:
        """The last layer says what each state means, and that is the same for every face."""
        return [name for name in self.weights if name != "states"]

    def memory(self) -> list[Floats]:
        width = self.weights["project"].shape[1]
        return [np.zeros((2 * step, width), np.float32) for step in self._dilations]

    def _apply(self, name: str, inputs: Floats) -> Floats:
        matrix = self.weights[name]
        return np.asarray(inputs @ matrix[:-1] + matrix[-1])

    def forward(
        self, features: Floats, memory: list[Floats], rng: np.random.Generator | None = None
    ) -> tuple[Floats, list[_Trace]]:
        """Logits per frame, and each convolution's trace. `memory` is advanced.

        With `rng`, units drop out at random, as they did in training.
        """
        x, ticks, trace = self._apply("project", features), len(features), []
        all_gates = np.ones((len(memory), *x.shape), np.float32)
        if rng is not None:
            all_gates *= (rng.random(all_gates.shape, np.float32) > 0.2) / np.float32(0.8)
        for index, (past, gates) in enumerate(zip(memory, all_gates, strict=True)):
            taps, scales = np.empty((ticks, 3 * x.shape[1]), x.dtype), np.empty((ticks, 1), x.dtype)
            _tap(x, past, self._normalised, taps, scales)
            _add_gated(x, self._apply(f"temporal{index}", taps), gates)
            trace.append(_Trace(taps, gates, scales))
        return self._apply("states", x).reshape(-1, STATE_COUNT), trace

    def embed(self, features: Floats) -> Floats:
        """For each tick of a whole clip, what the last convolution sees of it."""
        taps = self.forward(features, self.memory())[1][-1].taps
        return taps[:, -taps.shape[1] // 3 :]

    def gradients(
        self,
        features: Floats,
        targets: Floats,
        offsets: Floats,
        rng: np.random.Generator | None = None,
    ) -> dict[str, Floats]:
        """For `refitted`: of the cross-entropy with `targets`, `offsets` added to the logits."""
        logits, trace = self.forward(features, self.memory(), rng)
        error = posteriors(logits, offsets) - targets
        ticks, found = len(features), {}
        back = error.reshape(ticks, -1) @ self.weights["states"][:-1].T
        for index, step in reversed(list(enumerate(self._dilations))):
            (taps, gates, scales), name = trace[index], f"temporal{index}"
            drive = back * gates
            found[name] = _gradient(taps, drive)
            *earlier, inner = np.split(drive @ self.weights[name][:-1].T, 3, axis=1)
            for lag, part in zip((2 * step, step), earlier, strict=True):
                inner[: max(ticks - lag, 0)] += part[lag:]
            if self._normalised:
                normal = taps[:, -inner.shape[1] :]
                along = normal * (inner * normal).mean(axis=1, keepdims=True)
                inner = scales * (inner - inner.mean(axis=1, keepdims=True) - along)
            back += inner
        return {**found, "project": _gradient(features, back)}


class StreamingLayers(LipLayers):
    """`weights` as they now are, in eight bits: most of a block's time goes to fetching them."""

    def __init__(self, weights: dict[str, Floats], convolutions: Convolutions) -> None:
        super().__init__(weights, convolutions)
        self._quantised = {}
        for name, matrix in weights.items():
            levels, scales = np.empty(matrix[:-1].shape, np.int8), np.empty_like(matrix[-1])
            _quantise(matrix, levels, scales)
            self._quantised[name] = levels, scales, matrix[-1].copy()

    def _apply(self, name: str, inputs: Floats) -> Floats:
        levels, scales, biases = self._quantised[name]
        outputs = np.empty((len(inputs), len(biases)), np.float32)
        _apply_to_few(inputs, levels, scales, biases, outputs)
        return outputs
