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


class MouthPixels:
    """One grey crop per tick, in 0..255. The network normalises it."""

    def __call__(self, mouths: Sequence[Mouth]) -> Floats:
        return np.array([crop(mouth.patch) for mouth in mouths], np.float32)
