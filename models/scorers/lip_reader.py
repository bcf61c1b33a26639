"""The lip reader: a network for any face and any words, which sees an utterance whole."""

from functools import cached_property
from typing import Any

import numpy as np
from pydantic import Field

from lipwise.models.scorers.network import open_session
from lipwise.models.stored import Floats, Stored


def shifted(frames: Floats, offset: int) -> Floats:
    """Row t is row t + `offset`, or the nearest that there is."""
    return frames.take(np.arange(len(frames)) + offset, axis=0, mode="clip")


class LipReader(Stored):
    """An ONNX graph from a grey crop per tick to the states' scaled log-likelihoods per frame."""

    graph: bytes = Field(exclude=True, repr=False)

    @cached_property
    def _session(self) -> Any:
        return open_session(self.graph)

    def __call__(self, crops: Floats) -> Floats:
        scores: Floats = self._session.run(None, {"crops": crops})[0]
        return scores
