"""The lip scorer: a small picture encoder per tick, then the layers of `scorers.lip_layers`."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from lipwise.frontends.media import BLOCK_TICKS, TICK_FRAMES
from lipwise.frontends.video.lips import CROP_HEIGHT, CROP_WIDTH
from lipwise.models.grammar.phones import STATE_COUNT
from lipwise.models.scorers.lip_layers import SOFTENING, Convolutions

# Output row i describes frame i - DELAY.
DELAY = 7
WIDTH, DILATIONS = 192, (1, 2, 4, 1)
CONVOLUTIONS = Convolutions(dilations=DILATIONS, normalised=True)
PIXELS = CROP_HEIGHT * CROP_WIDTH
OUTPUTS = ["scores", "visible", "tick_start", "features"]
OUTPUTS += [f"weights_{name}" for name in CONVOLUTIONS.layer_names]
_RESTING_FACE_DECAY, _DROPOUT = 0.98, 0.12


class Halving(nn.Module):
    """A convolution with stride 2. Its kernel is held as a matrix, which Muon needs."""

    def __init__(self, inputs: int, outputs: int, side: int) -> None:
        super().__init__()
        self.shape = (outputs, side, side, inputs)
        self.kernel = nn.Linear(side * side * inputs, outputs, bias=False)
        self.norm = nn.BatchNorm2d(outputs)

    def forward(self, x: Tensor) -> Tensor:
        kernel = self.kernel.weight.view(self.shape).permute(0, 3, 1, 2)
        return functional.relu(self.norm(functional.conv2d(x, kernel, None, 2, 1)), inplace=True)


def dropped(x: Tensor, share: float) -> Tensor:
    """Dropout. torch's own draws its mask several times slower."""
    return x * (torch.rand(x.shape) > share).to(x.dtype) / (1 - share)


def _running_mean(x: Tensor, held: Tensor) -> tuple[Tensor, Tensor]:
    """A fading mean over ticks. `held` is the faded sum so far, then the sum of its weights."""
    ticks = torch.arange(int(x.shape[1]) + 1)
    ages = ticks[1:, None] - ticks
    fading = _RESTING_FACE_DECAY**ages * (ages >= 0)
    with torch.autocast("cpu", enabled=False):
        sums = fading @ torch.cat([held, torch.cat([x.float(), torch.ones_like(x[..., :1])], 2)], 1)
    return sums[..., :-1] / sums[..., -1:], sums[:, -1:]


class LipNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.Sequential(Halving(4, 24, 4), Halving(24, 48, 3), Halving(48, 64, 3))
        self.project = nn.Linear(64 * PIXELS // 8**2, WIDTH)
        self.temporal = nn.ModuleList(nn.Linear(3 * WIDTH, WIDTH) for _ in DILATIONS)
        self.states = nn.Linear(WIDTH, TICK_FRAMES * STATE_COUNT)
        self.visible = nn.Linear(WIDTH, TICK_FRAMES)
        # Most scenes show a mouth. Starting from that, even a trial run's network can be fused.
        nn.init.constant_(self.visible.bias, 4.0)

    def hidden_matrices(self) -> list[Tensor]:
        parts = (self.encoder, self.project, self.temporal)
        return [p for part in parts for p in part.parameters() if p.ndim == 2]

    def dropout(self, x: Tensor) -> Tensor:
        return dropped(x, _DROPOUT) if self.training else x

    def memory(self, batch: int = 1) -> list[Tensor]:
        shapes = [(1, PIXELS + 1), (2, PIXELS), *((2 * step, WIDTH) for step in DILATIONS)]
        return [torch.zeros(batch, *shape) for shape in shapes]

    def forward(self, crops: Tensor, memory: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        """From (batch, ticks, height, width) crops, per frame: the states' logits, the logit that a
        mouth can be seen at all, and half of the tick's encoder features.
        """
        batch, ticks = int(crops.shape[0]), int(crops.shape[1])
        pixels = functional.layer_norm(crops.flatten(2), [PIXELS], eps=2.0)
        # What differs from the resting face depends far less on whose face it is.
        resting, held = _running_mean(pixels, memory[0])
        change = pixels - resting
        changes = torch.cat([memory[1], change], 1)
        moves = 3 * (changes[:, 1:] - changes[:, :-1])
        views = torch.stack([pixels, 2 * change, moves[:, 1:], moves[:, :-1]], 3)
        views = views.view(-1, CROP_HEIGHT, CROP_WIDTH, 4).permute(0, 3, 1, 2)
        features = self.encoder(views).reshape(batch, ticks, -1)
        x, kept = self.project(self.dropout(features)), [held, change[:, -2:]]
        for layer, step, past in zip(self.temporal, DILATIONS, memory[2:], strict=True):
            seen = torch.cat([past.to(x.dtype), functional.layer_norm(x, [WIDTH])], 1)
            taps = torch.cat([seen[:, at : at + ticks] for at in (0, step, 2 * step)], 2)
            x = x + self.dropout(functional.relu(layer(taps)))
            kept.append(seen[:, ticks:])
        per_tick = (self.states(x), self.visible(x), features)
        return [part.reshape(batch, TICK_FRAMES * ticks, -1) for part in per_tick], kept

    def outputs(self, crops: Tensor, memory: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        """`OUTPUTS` of the exported model. The weights are constants, for `LipLayers`."""
        (states, visible, features), kept = self(crops, memory)
        scores = (states.softmax(-1) @ torch.from_numpy(SOFTENING)).log()
        tick_start = torch.tensor([[[1.0], [0.0]] * BLOCK_TICKS])
        weights = [
            torch.from_numpy(torch.vstack([layer.weight.T, layer.bias]).detach().half().numpy())[
                None
            ]
            for layer in (self.project, *self.temporal, self.states)
        ]
        return [scores, visible.sigmoid(), tick_start, features, *weights], kept
