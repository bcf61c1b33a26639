"""Write a network as the ONNX graph that its scorer runs."""

import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import numpy_helper
from onnxruntime.quantization import QuantType, quantize_dynamic
from torch import Tensor, nn


class _Step(nn.Module):
    def __init__(self, net: Any) -> None:
        super().__init__()
        self.net = net

    def forward(self, features: Tensor, *memory: Tensor) -> tuple[Tensor, ...]:
        outputs, kept = self.net.outputs(features[None], list(memory))
        return *(output[0] for output in outputs), *kept


def quantized(
    module: nn.Module,
    inputs: dict[str, Tensor],
    outputs: list[str],
    varying: dict[str, list[int]] | None = None,
) -> bytes:
    """`module` with its matrices in 8 bits. `varying` lists the inputs' axes of any length."""
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        exact, small = Path(folder, "exact.onnx"), Path(folder, "small.onnx")
        torch.onnx.export(
            module.eval(),
            tuple(inputs.values()),
            exact,
            input_names=list(inputs),
            output_names=outputs,
            dynamic_axes=varying,
            opset_version=20,
            dynamo=False,
        )
        # Seven bits of range: with eight, processors without VNNI overflow their partial sums.
        quantize_dynamic(
            exact,
            small,
            op_types_to_quantize=["MatMul"],
            per_channel=True,
            reduce_range=True,
            weight_type=QuantType.QInt8,
            extra_options={"MatMulConstBOnly": True},
        )
        return small.read_bytes()


def coarsened(graph: bytes, step: float) -> bytes:
    """A `quantized` graph, with weights rounded to `step` times their spread so that they pack."""
    model = onnx.load_from_string(graph)
    tensors = {tensor.name: tensor for tensor in model.graph.initializer}
    for name in (
        name.removesuffix("_quantized") for name in tensors if name.endswith("_quantized")
    ):
        pair = tensors[f"{name}_quantized"], tensors[f"{name}_scale"]
        weights, scales = map(numpy_helper.to_array, pair)
        steps = np.maximum(step * weights.std(axis=0, dtype=np.float32), 1)
        rounded = np.rint(weights / steps).astype(np.int8), scales * steps
        for tensor, values in zip(pair, rounded, strict=True):
            tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
    return bytes(model.SerializeToString())


def export(net: Any, block: Tensor, outputs: list[str]) -> bytes:
    """`net.outputs` for one `block` of features."""
    memory = {f"memory{i}": held for i, held in enumerate(net.memory())}
    kept = [f"kept{i}" for i in range(len(memory))]
    return quantized(_Step(net), {"input": block, **memory}, [*outputs, *kept])
