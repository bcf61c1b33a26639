"""The lip network's last layers in numpy, so that they can be refitted for a new face.

They take the picture encoder's features per tick: one projection, residual causal convolutions, and
logits for the tick's two frames. Each matrix's last row is its bias.
"""

import numpy as np

from lipwise.models.phones import STATE_COUNT, viseme_states
from lipwise.models.rows import posteriors
from lipwise.models.stored import Floats

DILATIONS = (1, 2, 3)
NAMES = ("project", *(f"temporal{index}" for index in range(len(DILATIONS))), "states")
REFITTED = NAMES[:3]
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


class LipLayers:
    def __init__(self, weights: dict[str, Floats]) -> None:
        self.weights = weights

    def memory(self) -> list[Floats]:
        width = self.weights["project"].shape[1]
        return [np.zeros((2 * step, width), np.float32) for step in DILATIONS]

    def _apply(self, name: str, inputs: Floats) -> Floats:
        outputs: Floats = inputs @ self.weights[name][:-1] + self.weights[name][-1]
        return outputs

    def forward(
        self, features: Floats, memory: list[Floats], rng: np.random.Generator | None = None
    ) -> tuple[Floats, list[tuple[Floats, Floats]]]:
        """Logits per frame, and each convolution's inputs and gates. `memory` is advanced.

        With `rng`, units drop out at random, as they did in training.
        """
        x, ticks, trace = self._apply("project", features), len(features), []
        for index, step in enumerate(DILATIONS):
            seen = np.concatenate([memory[index], x])
            taps = np.concatenate([seen[at : at + ticks] for at in (0, step, 2 * step)], axis=1)
            drive = self._apply(NAMES[1 + index], taps)
            gates = (drive > 0).astype(np.float32)
            if rng is not None:
                gates *= (rng.random(gates.shape, np.float32) > 0.2) / np.float32(0.8)
            x, memory[index] = x + drive * gates, seen[ticks:]
            trace.append((taps, gates))
        return self._apply("states", x).reshape(-1, STATE_COUNT), trace

    def gradients(
        self, features: Floats, states: np.ndarray, rng: np.random.Generator | None = None
    ) -> dict[str, Floats]:
        """Of the cross-entropy summed over the frames, for the `REFITTED` matrices."""
        logits, trace = self.forward(features, self.memory(), rng)
        error = posteriors(logits)
        error[np.arange(len(states)), states] -= 1
        ticks, found = len(features), {}
        back = error.reshape(ticks, -1) @ self.weights["states"][:-1].T
        for index in reversed(range(len(DILATIONS))):
            (taps, gates), step, name = trace[index], DILATIONS[index], NAMES[1 + index]
            drive = back * gates
            if name in REFITTED:
                found[name] = np.vstack([taps.T @ drive, drive.sum(axis=0)])
            parts = np.split(drive @ self.weights[name][:-1].T, 3, axis=1)
            for lag, part in zip((2 * step, step, 0), parts, strict=True):
                back[: max(ticks - lag, 0)] += part[lag:]
        return {**found, "project": np.vstack([features.T @ back, back.sum(axis=0)])}


class Refitter:
    """RMSprop on `LipLayers`, one small batch at a time."""

    def __init__(self, layers: LipLayers, rate: float) -> None:
        self._layers, self._rate, self._steps = layers, rate, 0
        self._rng = np.random.default_rng(0)
        self._squares = {name: np.zeros_like(layers.weights[name]) for name in REFITTED}

    def step(self, features: Floats, states: np.ndarray) -> None:
        self._steps += 1
        share = np.float32(max(1 / self._steps, 0.05))
        rate = np.float32(self._rate * min(self._steps / 4, 1) / (1 + self._steps / 30))
        for name, gradient in self._layers.gradients(features, states, self._rng).items():
            squares = self._squares[name]
            squares += share * (np.square(gradient) - squares)
            gradient *= rate
            gradient /= np.sqrt(squares) + np.float32(0.05)
            self._layers.weights[name] -= gradient
