"""MediaPipe's face detector and face mesh networks, run by LiteRT.

The networks hold no state, so all streams share them and a stream runs them only when it needs to.
Points are complex numbers, x + iy, in pixels.
"""

import os
import sys
import threading
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from lipwise.frontends.media import Pixels

type Points = NDArray[np.complex128]

LEFT_EYE, RIGHT_EYE = 33, 263
NETWORKS = Path(__file__).parents[1] / "data"
_DETECTOR, _MESH = "face_detection_short_range", "face_landmark"
_DETECTOR_SIDE, _MESH_SIDE = 128, 192
_FACE_MARGIN = 1.5
_ANCHORS = np.array(
    [
        complex(x + 0.5, y + 0.5) / cells - (0.5 + 0.5j)
        for cells, repeats in ((16, 2), (8, 6))
        for y in range(cells)
        for x in range(cells)
        for _ in range(repeats)
    ]
)


@dataclass(frozen=True, slots=True)
class Region:
    """A turned and scaled frame of reference: its origin, and the step of one unit along its x."""

    centre: complex
    axis: complex

    def scaled(self, factor: float) -> Region:
        """The same region in a picture that is `factor` times the size."""
        return Region(self.centre * factor, self.axis * factor)

    def cut(self, picture: Pixels, width: int, height: int, per_unit: float) -> Pixels:
        """An upright patch around the origin, with `per_unit` pixels to the unit."""
        step = self.axis / per_unit
        corner = self.centre - step * complex(width - 1, height - 1) / 2 - (0.5 + 0.5j)
        to_picture = np.array(
            [[step.real, -step.imag, corner.real], [step.imag, step.real, corner.imag]]
        )
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        patch = cv2.warpAffine(
            picture, to_picture, (width, height), flags=flags, borderMode=cv2.BORDER_REPLICATE
        )
        return np.asarray(patch, np.uint8)


class _Network:
    def __init__(self, name: str) -> None:
        # It takes 20 MB, which a program without a camera is spared.
        from ai_edge_litert.interpreter import Interpreter

        self._interpreter: Any = Interpreter(str(NETWORKS / f"{name}.tflite"), num_threads=1)
        self._interpreter.allocate_tensors()
        self._input = self._interpreter.get_input_details()[0]["index"]
        self._outputs = [output["index"] for output in self._interpreter.get_output_details()]

    def __call__(self, patch: Pixels, low: float) -> list[np.ndarray]:
        # Stretching the contrast lets the networks work in dim light.
        stretched = cv2.normalize(patch, patch, low, 1, cv2.NORM_MINMAX, cv2.CV_32F)
        self._interpreter.set_tensor(self._input, cv2.cvtColor(stretched, cv2.COLOR_GRAY2RGB)[None])
        self._interpreter.invoke()
        return list(map(self._interpreter.get_tensor, self._outputs))


@cache
def _start_quietly() -> None:
    """LiteRT announces a process's first network on standard error, whatever its log level."""
    if sys.__stderr__ is None:
        return
    with open(os.dup(2), "wb") as errors, open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), 2)
        try:
            _Network(_DETECTOR)
        finally:
            os.dup2(errors.fileno(), 2)


class _Networks(threading.local):
    """LiteRT's networks are not thread-safe, so each thread loads its own."""

    def __init__(self) -> None:
        self._loaded = cache(_Network)

    def run(self, name: str, patch: Pixels, low: float) -> list[np.ndarray]:
        with _starting:
            _start_quietly()
        return self._loaded(name)(patch, low)


_networks, _starting = _Networks(), threading.Lock()


def detect_faces(picture: Pixels, view: Region) -> list[Region]:
    """Regions to run `mesh` on, for the faces in the unit square of `view`. They may overlap."""
    side = _DETECTOR_SIDE
    patch = cv2.pyrDown(view.cut(picture, 2 * side, 2 * side, 2 * side))
    boxes, logits = _networks.run(_DETECTOR, np.asarray(patch), -1)
    found = []
    for anchor in np.flatnonzero(logits.ravel() > 0):
        offset, size, left_eye, right_eye = boxes[0, anchor, :8].astype(float).view(complex) / side
        turn = np.exp(1j * np.angle(right_eye - left_eye))
        centre = view.centre + view.axis * (_ANCHORS[anchor] + offset)
        found.append(Region(centre, view.axis * turn * size.real * _FACE_MARGIN))
    return found


def mesh(picture: Pixels, region: Region) -> tuple[float, Points]:
    """The log-odds that `region` holds a face, and that face's 468 landmarks."""
    patch = region.cut(picture, _MESH_SIDE, _MESH_SIDE, _MESH_SIDE)
    coordinates, presence = _networks.run(_MESH, patch, 0)
    x, y, _ = coordinates.reshape(-1, 3).T.astype(float) / _MESH_SIDE - 0.5
    points: Points = region.centre + region.axis * (x + 1j * y)
    return presence.item(), points


def region_around(points: Points) -> Region:
    """Where to run `mesh` next, given the landmarks that it last gave."""
    turn = np.exp(1j * np.angle(points[RIGHT_EYE] - points[LEFT_EYE]))
    upright = points / turn
    low = complex(upright.real.min(), upright.imag.min())
    high = complex(upright.real.max(), upright.imag.max())
    side = max((high - low).real, (high - low).imag)
    return Region(turn * (low + high) / 2, turn * side * _FACE_MARGIN)
