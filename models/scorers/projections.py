"""Projections that reduce features before Gaussians score them."""

from typing import Annotated, Literal, Self

import numpy as np
from numba import njit
from pydantic import Field, model_validator

from lipwise.models.stored import Array, Floats, Stored

_PLACING_STEPS = 20


class LinearProjection(Stored):
    """Principal or independent components. `matrix` is (feature, component)."""

    kind: Literal["linear"] = "linear"
    centre: Array
    matrix: Array

    @model_validator(mode="after")
    def _check_shapes(self) -> Self:
        if self.matrix.ndim != 2 or self.centre.shape != self.matrix.shape[:1]:
            raise ValueError("the matrix needs a row for each feature")
        return self

    def __call__(self, features: Floats) -> Floats:
        return (features - self.centre) @ self.matrix


@njit(cache=True, nogil=True, fastmath=True)
def settle(point: np.ndarray, wanted: np.ndarray, places: np.ndarray, radius: float) -> None:
    """Move `point` so that its distances to `places` come nearer to `wanted`.

    This is one step on the cost of Curvilinear Component Analysis: the sum of (wanted - distance)^2
    times exp(-distance / radius). As in Demartines and Herault's rule, the second factor is held
    still within a step. Each place says where the point should be, and the point takes their mean.
    """
    pull, total = np.zeros(len(point)), 1e-300
    for other in range(len(places)):
        square = 0.0
        for axis in range(len(point)):
            square += (point[axis] - places[other, axis]) ** 2
        if square > 0:
            distance = np.sqrt(square)
            weight = np.exp(-distance / radius)
            total += weight
            stretch = weight * (wanted[other] / distance - 1)
            for axis in range(len(point)):
                pull[axis] += stretch * (point[axis] - places[other, axis])
    for axis in range(len(point)):
        point[axis] += pull[axis] / total


@njit(cache=True, nogil=True, fastmath=True)
def _place(features: Floats, anchors: Floats, places: Floats, radius: float, out: Floats) -> None:
    wanted = np.empty(len(anchors), np.float32)
    for frame in range(len(features)):
        for anchor in range(len(anchors)):
            square = 0.0
            for axis in range(anchors.shape[1]):
                square += (features[frame, axis] - anchors[anchor, axis]) ** 2
            wanted[anchor] = np.sqrt(square)
        out[frame] = places[wanted.argmin()]
        for _ in range(_PLACING_STEPS):
            settle(out[frame], wanted, places, radius)


class CurvilinearProjection(Stored):
    """Curvilinear Component Analysis: `anchors` in feature space were unfolded to `places`.

    A new frame starts at its nearest anchor's place and settles among the places, which stay still.
    """

    kind: Literal["curvilinear"] = "curvilinear"
    anchors: Array
    places: Array
    radius: float = Field(gt=0)

    @model_validator(mode="after")
    def _check_shapes(self) -> Self:
        if {self.anchors.ndim, self.places.ndim} != {2} or len(self.anchors) != len(self.places):
            raise ValueError("every anchor needs a place")
        return self

    def __call__(self, features: Floats) -> Floats:
        if features.shape[1] != self.anchors.shape[1]:
            raise ValueError(f"expected {self.anchors.shape[1]} features a frame")
        out = np.empty((len(features), self.places.shape[1]), np.float32)
        _place(np.ascontiguousarray(features), self.anchors, self.places, self.radius, out)
        return out


AnyProjection = Annotated[LinearProjection | CurvilinearProjection, Field(discriminator="kind")]
