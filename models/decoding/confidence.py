"""How likely it is that a sentence was really said.

The filler model is the best class of every frame: it can say anything. A sentence that was said
scores nearly as well as the filler; one that was forced onto other speech falls behind it.
"""

import numpy as np

from lipwise.models.decoding.alignment import Alignment
from lipwise.models.fusion.rules import sigmoid
from lipwise.models.stored import Array, Floats, Stored

FEATURES = (
    "mean_deficit",
    "worst_word_deficit",
    "worst_phone_deficit",
    "outside_deficit",
    "margin",
    "words",
    "frames",
    "frames_per_state",
    "over_silence",
    "peak",
    "talk_just_before",
    "talk_lately",
    "video_weight",
    "snr",
)
_ONE_STRAY_WORD = 25
_TALK = [FEATURES.index("talk_just_before"), FEATURES.index("talk_lately")]


def without_talk(measured: Floats) -> Floats:
    """The same features, had nothing been said before."""
    alone = measured.copy()
    alone[_TALK] = 0
    return alone


def amount(measured: Floats, name: str) -> float:
    """What one of `FEATURES` was before it was compressed."""
    return float(np.expm1(measured[FEATURES.index(name)]))


def confidence_features(
    scores: Floats,
    aligned: Alignment,
    margin: float,
    talk_before: tuple[float, float],
    video_weight: float,
    snr: float,
) -> Floats:
    """`FEATURES` of a sentence. `margin` is its lead over the next; `talk_before` counts frames."""
    along = aligned.along(scores)
    deficit = scores.max(axis=1) - along
    spoken = aligned.classes > 0
    frames = int(spoken.sum())
    changes = np.flatnonzero(np.diff(aligned.classes, prepend=-1))
    states = np.add.reduceat(deficit * spoken, changes)
    amounts = [
        deficit[spoken].mean(),
        max(deficit[start:end].mean() for start, end in aligned.spans),
        np.convolve(states, np.ones(2)).max(),
        deficit[~spoken].sum(),
        min(margin, 40.0),
        len(aligned.spans),
        frames,
        frames / spoken[changes].sum(),
        (along - scores[:, 0]).sum() / frames,
        (along + deficit)[spoken].mean(),
        talk_before[0],
        (talk_before[1] - _ONE_STRAY_WORD) / 30,
        video_weight,
        10 ** (min(snr, 25.0) / 20),
    ]
    return np.log1p(np.maximum(amounts, 0)).astype(np.float32)


class Calibration(Stored):
    """A small network from confidence features to two probabilities: that the meaning is right, and
    that the speech was a sentence of the grammar.
    """

    hidden: Array
    hidden_bias: Array
    slopes: Array
    bias: Array

    def __call__(self, measured: Floats) -> Floats:
        return sigmoid(np.tanh(measured @ self.hidden + self.hidden_bias) @ self.slopes + self.bias)
