"""Tell one person from another by histograms of the directions of edges, which hold no picture.

There are 48 histograms: four around each of twelve landmarks of the eyes, brows and nose or, in a
close-up, a grid over the mouth.
"""

import cv2
import numpy as np

from lipwise.frontends.media import Floats, Pixels
from lipwise.frontends.video.face_mesh import Points, Region

_LANDMARKS = [105, 107, 336, 334, 33, 133, 362, 263, 168, 98, 327, 2]
_PART_SIDE, _PART_UNIT = 12, 48
_MOUTH_CELLS, _MOUTH_BLUR = (8, 6), 0.7
_ANGLES = np.arange(8) * np.pi / 4
_DIRECTIONS = np.array([np.cos(_ANGLES), np.sin(_ANGLES)], np.float32)
_FADING = 0.7
# Six bins of four bits fit exactly in a float32, which is how rows carry them.
_LEVELS, _PER_UNIT = 16, 20
_PLACES = _LEVELS ** np.arange(6, dtype=np.int32)


def _histograms(patches: list[Pixels], cells: tuple[int, int]) -> Floats:
    """The patches are filtered together, as the channels of one picture."""
    (height, width), (across, down) = patches[0].shape, cells
    tones = cv2.GaussianBlur(np.log1p(np.dstack(patches), dtype=np.float32), (5, 5), 0.8)
    slopes = np.column_stack([cv2.Sobel(tones, -1, x, 1 - x).ravel() for x in (1, 0)])
    along = np.square(np.square(np.maximum(slopes @ _DIRECTIONS, 0)))
    along /= (np.square(slopes) @ np.ones((2, 1), np.float32) + np.float32(1e-6)) ** 1.5
    bins = cv2.resize(along.reshape(height, width, -1), cells, interpolation=cv2.INTER_AREA)
    bins = bins.reshape(across * down, len(patches), -1).transpose(1, 0, 2)
    strength = bins.sum(axis=2, keepdims=True)
    usual = strength.mean(axis=1, keepdims=True)
    return np.asarray(np.sqrt(bins / (strength + 0.3 * usual + 1e-9)), np.float32).ravel()


def face_look(picture: Pixels, points: Points, axis: complex) -> Floats:
    parts = (Region(points[landmark], axis) for landmark in _LANDMARKS)
    patches = [part.cut(picture, _PART_SIDE, _PART_SIDE, _PART_UNIT) for part in parts]
    return _histograms(patches, (2, 2))


def mouth_look(middle: Pixels) -> Floats:
    """Neighbouring cells are blended, for a mouth moves and the upper face does not."""
    strengths = np.square(_histograms([middle], _MOUTH_CELLS)).reshape(*_MOUTH_CELLS[::-1], -1)
    blended = cv2.GaussianBlur(strengths, (0, 0), _MOUTH_BLUR, borderType=cv2.BORDER_REPLICATE)
    return np.asarray(np.sqrt(blended), np.float32).ravel()


class Signer:
    """Averages the last few looks at one person. `packed` is the signature, in two rows."""

    def __init__(self) -> None:
        self.packed: Floats | None = None
        self._mean, self._weight = np.zeros(0, np.float32), 0.0

    def restart(self) -> None:
        self._weight = 0.0

    def add(self, look: Floats) -> None:
        if not self._weight:
            self._mean = look
        self._weight = _FADING * self._weight + 1
        self._mean = self._mean + (look - self._mean) / np.float32(self._weight)
        levels = np.minimum(np.rint(self._mean * _PER_UNIT), _LEVELS - 1).astype(np.int32)
        self.packed = np.asarray(levels.reshape(2, -1, len(_PLACES)) @ _PLACES, np.float32)


def last_signature(packed: Floats) -> np.ndarray | None:
    """The bins of the last pair of these rows that is not empty."""
    filled = np.asarray(packed.any(axis=1))
    if not len(pairs := np.flatnonzero(filled[:-1] & filled[1:])):
        return None
    numbers = packed[pairs[-1] : pairs[-1] + 2, :, None].astype(np.int32)
    return np.asarray(numbers // _PLACES % _LEVELS, np.uint8).ravel()
