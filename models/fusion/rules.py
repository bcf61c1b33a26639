"""Fusion rules, which turn reliability into stream weights, and the weighted sum itself."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numba import njit

from lipwise.models.fusion.stream_agreement import AGREEMENT_CUES
from lipwise.models.scorers.rows import StreamRows
from lipwise.models.stored import Array, Floats, Indices, Stored

# The two SNRs of `SnrTracker`, in tens of dB; how much of this face has been learned, from 0 to 1;
# likewise how well the lips know the grammar's words; and how the streams have been doing.
CONTEXT = ("snr_now", "snr", "adapted", "familiar", *AGREEMENT_CUES)


@dataclass(slots=True)
class Cues:
    """Per frame: each stream's rows, [R..., L...], and `CONTEXT` if the model can give it."""

    rows: StreamRows
    reliability: Floats
    context: Floats | None


def sigmoid(x: Floats) -> Floats:
    squashed: np.ndarray = 0.5 + 0.5 * np.tanh(0.5 * x)
    return squashed


class FixedRule(Stored):
    """The same weights on every frame. With `normalise` off, (1, 1) is unweighted fusion."""

    kind: Literal["fixed"] = "fixed"
    weights: Array
    normalise: bool = True

    def __call__(self, cues: Cues) -> Floats:
        return np.tile(self.weights, (len(cues.reliability), 1))


class SigmoidRule(Stored):
    """Makkook's Eq. 13: a sigmoid per stream of `slopes` (S, 2S) times [R..., L...]."""

    kind: Literal["sigmoid"] = "sigmoid"
    slopes: Array
    normalise: Literal[True] = True

    def __call__(self, cues: Cues) -> Floats:
        return sigmoid(cues.reliability @ self.slopes.T)


class GateRule(Stored):
    """The default: the same sigmoids, fed by a small layer that also sees the context.

    `vocabulary` is the words that the lips were trained on; they read others less well.
    """

    kind: Literal["gate"] = "gate"
    vocabulary: list[str]
    hidden: Array
    hidden_bias: Array
    slopes: Array
    bias: Array
    normalise: Literal[True] = True

    @staticmethod
    def inputs(cues: Cues) -> Floats:
        assert cues.context is not None
        return np.concatenate([np.log1p(cues.reliability), cues.context], axis=1)

    def __call__(self, cues: Cues) -> Floats:
        return self.from_inputs(self.inputs(cues))

    def from_inputs(self, inputs: Floats) -> Floats:
        drive = inputs @ self.hidden + self.hidden_bias
        return sigmoid(np.tanh(drive) @ self.slopes + self.bias)


def share_out(weights: Floats, present: Floats, normalise: bool = True) -> Floats:
    """Give absent streams 0, and make the rest sum to 1. With no stream at all, all are 0.

    `weights` is (frame, stream) or (frame, stream, class); the result always has three axes.
    """
    shares = (np.atleast_3d(weights) + np.float32(1e-9)) * present[:, :, None]
    if normalise:
        shares /= np.maximum(shares.sum(axis=1, keepdims=True), np.float32(1e-20))
    return shares


@njit(cache=True, nogil=True)
def _add_weighted(scores: Floats, states: Indices, weights: Floats, fused: Floats) -> None:
    for frame in range(len(scores)):
        for at, state in enumerate(states):
            fused[frame, at] += weights[frame, min(at, weights.shape[1] - 1)] * scores[frame, state]


def fuse(scores: list[Floats], weights: Floats, class_states: Indices) -> Floats:
    """Weighted Bayesian fusion: each class's log-likelihood. Its argmax is the MAP decision."""
    fused = np.zeros((len(weights), len(class_states)), np.float32)
    for stream, frames in enumerate(scores):
        _add_weighted(frames, class_states[:, stream], weights[:, stream], fused)
    return fused
