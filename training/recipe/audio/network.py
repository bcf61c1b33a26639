"""The audio scorer: Whisper-tiny's encoder, slimmed and made to stream.

Attention sees the frame's own block and `HISTORY` frames before it; one layer also waits for the
next block. A bias per offset replaces absolute positions. Training calls the same `forward` as the
exported model, only with many blocks at once.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from lipwise.frontends.audio.spectrum import MEL_BANDS
from lipwise.frontends.media import BLOCK_FRAMES
from lipwise.models.grammar.phones import STATE_COUNT

WIDTH, HEADS, HIDDEN = 384, 6, 768
HEAD_WIDTH = WIDTH // HEADS
HISTORY = 32
LAYER_WAITS = (0, 0, BLOCK_FRAMES, 0)
# Output row i describes frame i - DELAY. The convolutions add the one frame.
DELAY = 1 + sum(LAYER_WAITS)
REACH = HISTORY + 2 * BLOCK_FRAMES
# Two more outputs estimate the speech level and the noise level, as (dB + 40) / 20.
LEVEL_ORIGIN_DB, LEVEL_UNIT_DB = -40.0, 20.0


class Layer(nn.Module):
    def __init__(self, wait: int) -> None:
        super().__init__()
        self.wait = wait
        self.attention_norm, self.feed_norm = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.project, self.merge = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.expand, self.contract = nn.Linear(WIDTH, HIDDEN), nn.Linear(HIDDEN, WIDTH)
        self.offset_bias = nn.Parameter(torch.zeros(HEADS, 2 * REACH + 1))
        rows, columns = torch.arange(BLOCK_FRAMES)[:, None], torch.arange(HISTORY + BLOCK_FRAMES)
        self.offsets = columns - HISTORY - rows + wait + REACH

    def memory(self, batch: int) -> list[Tensor]:
        held = [(batch, self.wait, WIDTH), (batch, HEADS, self.wait, HEAD_WIDTH)] * bool(self.wait)
        return [torch.zeros(shape) for shape in [(batch, HEADS, HISTORY, HEAD_WIDTH)] * 2 + held]

    def heads(self, x: Tensor) -> tuple[Tensor, ...]:
        projected = self.project(self.attention_norm(x))
        projected = projected.reshape(-1, int(x.shape[1]), 3 * HEADS, HEAD_WIDTH)
        return tuple(projected.transpose(1, 2).split(HEADS, dim=1))

    def bias(self, frames: int) -> Tensor:
        """One block's bias, repeated down the diagonal; everything else is out of sight."""
        block = self.offset_bias[:, self.offsets]
        if frames == BLOCK_FRAMES:
            return block
        count = frames // BLOCK_FRAMES
        padded = functional.pad(block, (0, frames), value=-1e4).transpose(0, 1).flatten(0, 1)
        # Cutting the repeats into shorter rows shifts each one by a block.
        width = HISTORY + frames
        tiled = padded.repeat(1, count)[:, : count * width].view(BLOCK_FRAMES, HEADS, count, width)
        return tiled.permute(1, 2, 0, 3).flatten(1, 2)

    def forward(self, x: Tensor, memory: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        frames = int(x.shape[1])
        query, key, value = self.heads(x)
        key = torch.cat([memory[0].to(key.dtype), key], 2)
        value = torch.cat([memory[1].to(key.dtype), value], 2)
        kept = [key[:, :, -HISTORY:], value[:, :, -HISTORY:]]
        if self.wait:
            kept += [x[:, -self.wait :], query[:, :, -self.wait :]]
            x = torch.cat([memory[2], x], 1)[:, :frames]
            query = torch.cat([memory[3].to(key.dtype), query], 2)[:, :, :frames]
        attention = (query @ key.transpose(2, 3) + self.bias(frames)).softmax(-1)
        x = x + self.merge((attention @ value).transpose(1, 2).reshape(-1, frames, WIDTH))
        return x + self.contract(functional.gelu(self.expand(self.feed_norm(x)))), kept


class AudioNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first, self.second = nn.Linear(3 * MEL_BANDS, WIDTH), nn.Linear(3 * WIDTH, WIDTH)
        self.place = nn.Parameter(torch.zeros(WIDTH))
        self.stack = [Layer(wait) for wait in LAYER_WAITS]
        self.layers = nn.ModuleList(self.stack)
        self.norm = nn.LayerNorm(WIDTH)
        self.states, self.levels = nn.Linear(WIDTH, STATE_COUNT), nn.Linear(WIDTH, 2)

    def memory(self, batch: int = 1) -> list[Tensor]:
        held = [tensor for layer in self.stack for tensor in layer.memory(batch)]
        return [torch.zeros(batch, 3, MEL_BANDS), *held]

    def stem(self, spectra: Tensor) -> Tensor:
        """Whisper's two convolutions, as matrix products, which quantize well."""
        x = functional.gelu(
            self.first(torch.cat([spectra[:, :-2], spectra[:, 1:-1], spectra[:, 2:]], 2))
        )
        x = self.second(torch.cat([x[:, :-2:2], x[:, 1:-1:2], x[:, 2::2]], 2))
        return functional.gelu(x) + self.place

    def forward(self, features: Tensor, memory: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        """(batch, frames, 160) log-mel to (batch, frames, WIDTH), and the next call's memory."""
        spectra = features.reshape(-1, 2 * int(features.shape[1]), MEL_BANDS)
        spectra = torch.cat([memory[0], spectra], 1)
        x, kept = self.stem(spectra), [spectra[:, -3:]]
        for layer in self.stack:
            x, held = layer(x, memory[len(kept) :])
            kept += held
        return self.norm(x), kept

    def outputs(self, features: Tensor, memory: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        """What the exported model gives: state log-posteriors, and the two levels in dB."""
        hidden, kept = self(features, memory)
        levels = self.levels(hidden) * LEVEL_UNIT_DB + LEVEL_ORIGIN_DB
        return [self.states(hidden).log_softmax(-1), levels], kept


def whisper_stem(encoder: Any, spectra: Tensor) -> Tensor:
    """The input of a Whisper encoder's first layer, for a clip of any length up to 30 s."""
    x = functional.gelu(encoder.conv2(functional.gelu(encoder.conv1(spectra.mT)))).mT
    placed: Tensor = x + encoder.embed_positions.weight[: x.shape[1]]
    return placed


def _mean_by_offset(layer: Layer, x: Tensor) -> Tensor:
    query, key, _ = layer.heads(x)
    logits = (query @ key.transpose(2, 3)).mean(0)
    return torch.stack([logits.diagonal(d, 1, 2).mean(1) for d in range(-REACH, REACH + 1)], 1)


def from_whisper(encoder: Any, features: Tensor) -> AudioNet:
    """Start from whisper-tiny, using sample `features` to make up for what is cut away."""
    net, spectra = AudioNet(), features.reshape(len(features), -1, MEL_BANDS)
    for ours, theirs in ((net.first, encoder.conv1), (net.second, encoder.conv2)):
        ours.load_state_dict({"weight": theirs.weight.mT.flatten(1), "bias": theirs.bias})
    net.place.copy_(encoder.embed_positions.weight[: features.shape[1]].mean(0))
    net.norm.load_state_dict(encoder.layer_norm.state_dict())
    whole, x = whisper_stem(encoder, spectra), net.stem(functional.pad(spectra, (0, 0, 3, 0)))
    for layer, source in zip(net.stack, encoder.layers, strict=True):
        attention, scale = source.self_attn, HEAD_WIDTH**-0.5
        q, k, v = attention.q_proj, attention.k_proj, attention.v_proj
        layer.project.weight.copy_(torch.cat([q.weight * scale, k.weight, v.weight]))
        layer.project.bias.copy_(torch.cat([q.bias * scale, torch.zeros(WIDTH), v.bias]))
        layer.merge.load_state_dict(attention.out_proj.state_dict())
        layer.attention_norm.load_state_dict(source.self_attn_layer_norm.state_dict())
        layer.feed_norm.load_state_dict(source.final_layer_norm.state_dict())
        # The bias restores the preference for offsets that the positions used to give.
        bias = _mean_by_offset(layer, whole) - _mean_by_offset(layer, x)
        layer.offset_bias.copy_(bias - bias.mean(1, keepdim=True))
        # Keep the most influential hidden units; least squares lets them stand in for the rest.
        attended = whole + attention(source.self_attn_layer_norm(whole))[0]
        units = functional.gelu(source.fc1(source.final_layer_norm(attended))).flatten(0, 1)
        keep = (units.std(0) * source.fc2.weight.norm(dim=0)).topk(HIDDEN).indices
        layer.expand.weight.copy_(source.fc1.weight[keep])
        layer.expand.bias.copy_(source.fc1.bias[keep])
        basis = functional.pad(units[:, keep], (0, 1), value=1.0).double()
        gram = basis.T @ basis + torch.eye(HIDDEN + 1)
        fitted = torch.linalg.solve(gram, basis.T @ source.fc2(units).double())
        layer.contract.load_state_dict({"weight": fitted[:-1].T, "bias": fitted[-1]})
        whole, x = source(whole, None), layer(x, layer.memory(len(x)))[0]
    return net
