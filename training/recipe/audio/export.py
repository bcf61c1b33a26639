"""Write the audio network as a graph that scores many streams at once.

Activations are quantized on fixed scales. With scales taken from the tensor, as usual, a stream's
scores would depend on the others in its batch.
"""

import copy
import io
import warnings
from typing import Any

import torch
from torch import Tensor, nn

from lipwise.frontends.media import BLOCK_FRAMES
from lipwise.models.scorers.network import STREAMS
from lipwise.training.recipe.audio.network import AudioNet

# Seven bits of range: with eight, processors without VNNI overflow their partial sums.
_LARGEST_WEIGHT = 64
_CLIPPED_SHARE = 1e-5


class _Operator(torch.autograd.Function):
    """Stands for an ONNX operator while a graph is traced, with only its result's shape."""

    @staticmethod
    def forward(_: Any, name: str, result: Tensor, *inputs: Tensor) -> Tensor:
        return torch.zeros_like(result)

    @staticmethod
    def symbolic(graph: Any, name: str, result: Any, *inputs: Any) -> Any:
        shape = [None, *result.type().sizes()[1:]]
        return graph.op(name, *inputs).setType(result.type().with_sizes(shape))


def _operator(name: str, width: int, dtype: torch.dtype, *inputs: Tensor) -> Tensor:
    result = torch.zeros(1, int(inputs[0].shape[1]), width, dtype=dtype)
    given: Tensor = _Operator.apply(name, result, *inputs)
    return given


class _QuantizedLinear(nn.Module):
    def __init__(self, layer: nn.Linear, seen: Tensor) -> None:
        super().__init__()
        clipped = int(_CLIPPED_SHARE * seen.numel()) + 1
        high, low = (side.flatten().topk(clipped).values[-1].clamp(0) for side in (seen, -seen))
        self.scale = (high + low) / 255
        self.zero = (low / self.scale).round().to(torch.uint8)
        self.scales, self.bias = layer.weight.abs().amax(1) / _LARGEST_WEIGHT, layer.bias.data
        self.weights = (layer.weight.T / self.scales).round().to(torch.int8).contiguous()

    def forward(self, x: Tensor) -> Tensor:
        inputs, outputs = self.weights.shape
        x = _operator("QuantizeLinear", int(inputs), torch.uint8, x, self.scale, self.zero)
        zeros = self.zero, torch.zeros(int(outputs), dtype=torch.int8)
        given = x, self.weights, self.scale, self.scales, *zeros, self.bias
        return _operator("com.microsoft::MatMulIntegerToFloat", int(outputs), torch.float, *given)


class _QuickNorm(nn.Module):
    """The same as `norm`. onnxruntime's own LayerNormalization takes three times as long."""

    def __init__(self, norm: nn.LayerNorm) -> None:
        super().__init__()
        self.weight, self.bias = norm.weight, norm.bias

    def forward(self, x: Tensor) -> Tensor:
        plain = torch.ones(BLOCK_FRAMES), torch.zeros(BLOCK_FRAMES)
        x = _operator("InstanceNormalization", len(self.bias), torch.float, x, *plain)
        return x * self.weight + self.bias


class _Step(nn.Module):
    def __init__(self, net: AudioNet) -> None:
        super().__init__()
        self.net = net

    def forward(self, features: Tensor, *memory: Tensor) -> tuple[Tensor, ...]:
        outputs, kept = self.net.outputs(features, list(memory))
        return *outputs, *kept


def _for_export(net: AudioNet, features: Tensor) -> AudioNet:
    net, quantized = copy.deepcopy(net), dict[nn.Module, nn.Module]()
    for layer in net.modules():
        if isinstance(layer, nn.Linear):
            layer.register_forward_pre_hook(
                lambda own, seen: quantized.update({own: _QuantizedLinear(own, seen[0])})
            )
        elif isinstance(layer, nn.LayerNorm):
            quantized[layer] = _QuickNorm(layer)
    net.outputs(features, net.memory(len(features)))
    for parent in list(net.modules()):
        for name, layer in parent.named_children():
            setattr(parent, name, quantized.get(layer, layer))
    return net


@torch.no_grad()
def export(net: AudioNet, features: Tensor) -> bytes:
    """`features` are of some training scenes, to set the scales by."""
    memory, graph = net.memory(), io.BytesIO()
    inputs = ["input", *(f"memory{number}" for number in range(len(memory)))]
    outputs = ["scores", "levels", *(f"kept{number}" for number in range(len(memory)))]
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            _Step(_for_export(net, features)).eval(),
            (features[:1, :BLOCK_FRAMES], *memory),
            graph,  # type: ignore[arg-type]
            input_names=inputs,
            output_names=outputs,
            dynamic_axes={name: {0: STREAMS} for name in inputs + outputs},
            opset_version=20,
            dynamo=False,
        )
    return graph.getvalue()
