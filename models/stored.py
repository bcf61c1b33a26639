"""What every stored part of a model has in common."""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator

type Floats = NDArray[np.float32]
type Indices = NDArray[np.int32]


def _finite_floats(values: object) -> Floats:
    array = np.ascontiguousarray(values, np.float32)
    if not np.isfinite(array).all():
        raise ValueError("every number must be finite")
    return array


def _shortest_decimals(array: Floats) -> object:
    return array.astype(str).astype(float).tolist()


# An array that is stored as nested JSON lists.
Array = Annotated[Floats, PlainValidator(_finite_floats), PlainSerializer(_shortest_decimals)]


class ModelError(Exception):
    """A model bundle or a profile cannot be used. The message says why, and what to do."""


class Stored(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)
