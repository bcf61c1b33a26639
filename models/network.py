"""Streaming networks as scorers, run by onnxruntime."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Literal

import numpy as np
import onnxruntime
from pydantic import Field

from lipwise.models.stored import Array, Floats, Stored


class NetworkScorer(Stored):
    """An ONNX graph that maps `features` and `memory*` to one block's outputs and `kept*`.

    Its first output is state log-posteriors, which `log_priors` turn into scaled likelihoods.
    Output row i describes frame i - `delay`.
    """

    kind: Literal["network"] = "network"
    graph: bytes = Field(exclude=True, repr=False)
    delay: int
    log_priors: Array

    @cached_property
    def _session(self) -> Any:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        return onnxruntime.InferenceSession(self.graph, options, ["CPUExecutionProvider"])

    @cached_property
    def columns(self) -> dict[str, int]:
        outputs = self._session.get_outputs()
        return {o.name: o.shape[-1] for o in outputs if not o.name.startswith("kept")}

    def start(self) -> Callable[[Floats], Floats]:
        session, count = self._session, len(self.columns)
        names = [output.name for output in session.get_outputs()]
        inputs = {i.name: np.zeros(i.shape, np.float32) for i in session.get_inputs()}
        memory = [name for name in inputs if name != "features"]

        def score(features: Floats) -> Floats:
            inputs["features"] = features
            outputs = session.run(names, inputs)
            inputs.update(zip(memory, outputs[count:], strict=True))
            outputs[0] -= self.log_priors
            return np.concatenate(outputs[:count], axis=1)

        return score
