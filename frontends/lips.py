"""Lip features. Each front end takes the mouths at one block's ticks."""

from collections.abc import Sequence

import cv2
import numpy as np

from lipwise.frontends.media import Floats, Pixels
from lipwise.frontends.mouth import PATCH_HEIGHT, PATCH_WIDTH, Mouth

CROP_WIDTH, CROP_HEIGHT = 32, 24


def crop(patch: Pixels) -> Pixels:
    """The middle of a mouth patch at half size. The margin exists for training's warps."""
    top, left = PATCH_HEIGHT // 2 - CROP_HEIGHT, PATCH_WIDTH // 2 - CROP_WIDTH
    middle = patch[top:-top, left:-left]
    halved = cv2.resize(middle, (CROP_WIDTH, CROP_HEIGHT), interpolation=cv2.INTER_AREA)
    return np.asarray(halved, np.uint8)


class MouthMotion:
    """How much the mouth has changed since the last call, in parts of its brightness.

    It is measured coarsely, where sensor noise averages out.
    """

    def __init__(self) -> None:
        self._last: np.ndarray | None = None

    def __call__(self, mouth: Mouth) -> float:
        coarse = crop(mouth.patch).reshape(CROP_HEIGHT // 4, 4, -1, 4).sum(axis=(1, 3))
        last, self._last = self._last, coarse / (coarse.mean() + 1)
        return 0.0 if last is None else float(np.abs(self._last - last).max())


class MouthPixels:
    """One grey crop per tick, in 0..255. The network normalises it."""

    def __call__(self, mouths: Sequence[Mouth]) -> Floats:
        return np.array([crop(mouth.patch) for mouth in mouths], np.float32)
