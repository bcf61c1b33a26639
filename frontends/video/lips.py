"""Lip features. Each front end takes the mouths at one block's ticks."""

from collections.abc import Sequence

import cv2
import numpy as np

from lipwise.frontends.media import TICK_FRAMES, Floats, Pixels
from lipwise.frontends.video.mouth import PATCH_HEIGHT, PATCH_WIDTH, Mouth

CROP_WIDTH, CROP_HEIGHT = 32, 24


def middle(patch: Pixels) -> Pixels:
    """A patch without its margin, which exists for training's warps."""
    top, left = PATCH_HEIGHT // 2 - CROP_HEIGHT, PATCH_WIDTH // 2 - CROP_WIDTH
    return patch[top:-top, left:-left]


def crop(patch: Pixels) -> Pixels:
    halved = cv2.resize(middle(patch), (CROP_WIDTH, CROP_HEIGHT), interpolation=cv2.INTER_AREA)
    return np.asarray(halved, np.uint8)


def coarse(mouth: Mouth) -> Floats:
    """The mouth in parts of its brightness, so small that sensor noise averages out."""
    cells = cv2.resize(middle(mouth.patch), (8, 6), interpolation=cv2.INTER_AREA)
    return np.divide(cells, cv2.mean(cells)[0] + 0.1, dtype=np.float32)


def difference(one: Floats | None, other: Floats | None) -> float | None:
    """The largest change between two `coarse` mouths."""
    return None if one is None or other is None else cv2.norm(one, other, cv2.NORM_INF)


class MouthPixels:
    """One grey crop per tick, in 0..255. The network normalises it."""

    # Kept in a stream's rows, a crop is spread over its tick's frames.
    size = CROP_WIDTH * CROP_HEIGHT // TICK_FRAMES

    def __call__(self, mouths: Sequence[Mouth]) -> Floats:
        return np.array([crop(mouth.patch) for mouth in mouths], np.float32)
