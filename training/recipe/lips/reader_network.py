"""The lip reader's network. It sees a whole utterance, so it looks both ways in time."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from lipwise.frontends.media import TICK_FRAMES
from lipwise.frontends.video.lips import CROP_HEIGHT, CROP_WIDTH
from lipwise.models.grammar.phones import STATE_COUNT
from lipwise.training.recipe.lips.network import PIXELS, Halving, dropped

_CHANNELS, _WIDTH, _DILATIONS = 16, 128, (1, 1, 2, 3, 1)
_DROPOUT = 0.15
# What is usual for this face, light and manner is a mean over so many ticks to either side.
_USUAL_TICKS = 20
# Floors, so that a plain patch gives no flow, and a still mouth's is not scaled up into speech.
_LEAST_TEXTURE, _LEAST_MOVEMENT = 0.004, 0.01
# On strangers the network is too sure of itself. No state is ruled out by one frame.
_TEMPER, _FLOOR = 0.85, 0.03


def _usual(x: Tensor) -> Tensor:
    """Of (batch, ticks, values), the mean around each tick."""
    sums = functional.pad(x, (0, 0, 1, 0)).cumsum(1)
    ticks = torch.arange(x.shape[1])
    first, stop = (
        (ticks - _USUAL_TICKS).clamp(min=0),
        (ticks + _USUAL_TICKS + 1).minimum(ticks[-1] + 1),
    )
    return (sums.index_select(1, stop) - sums.index_select(1, first)) / (stop - first)[:, None]


def _usual_power(x: Tensor) -> Tensor:
    return _usual((x * x).mean(2, keepdim=True))


def _windows(size: int) -> Tensor:
    """A matrix that sums over overlapping windows, one for every second pixel."""
    distances = (torch.arange(size) - 2 * torch.arange(size // 2)[:, None] - 0.5).abs()
    return functional.normalize((2.5 - distances).clamp(min=0), p=1)


# They multiply from the left, where the export leaves a matrix exact.
_ROW_WINDOWS, _COLUMN_WINDOWS = _windows(CROP_HEIGHT), _windows(CROP_WIDTH)


def _flow(mean: Tensor, change: Tensor) -> Tensor:
    """Lucas and Kanade's optical flow at half size, as (picture, right or down, row, column).

    The pictures are given as the mean of two ticks and the change between them.
    """
    padded = functional.pad(mean, (1, 1, 1, 1), "replicate")
    right = (padded[..., 1:-1, 2:] - padded[..., 1:-1, :-2]) / 2
    down = (padded[..., 2:, 1:-1] - padded[..., :-2, 1:-1]) / 2
    xx, xy, yy, xt, yt = (
        _COLUMN_WINDOWS @ (_ROW_WINDOWS @ product).transpose(2, 3)
        for product in (right * right, right * down, down * down, right * change, down * change)
    )
    xx, yy = xx + _LEAST_TEXTURE, yy + _LEAST_TEXTURE
    determinant = xx * yy - xy * xy
    across, along = (xy * yt - yy * xt) / determinant, (xy * xt - xx * yt) / determinant
    # Lips are symmetric, so what moves sideways as a whole is the head.
    flow = torch.cat([across - across.mean((2, 3), keepdim=True), along], 1).transpose(2, 3)
    return flow / (1 + flow.abs() / 2)


def _views(crops: Tensor) -> tuple[Tensor, Tensor]:
    """Per tick, three pictures and the flow. All but the first say little of whose face it is."""
    pixels = crops.flatten(2)
    pixels = pixels - pixels.mean(2, keepdim=True)
    pixels = pixels / (_usual_power(pixels).sqrt() + 2)
    change = pixels - torch.cat([pixels[:, :1], pixels[:, :-1]], 1)
    pictures = torch.stack([pixels / 2, 2 * (pixels - _usual(pixels)), 3 * change], 2)
    shape = (-1, 1, CROP_HEIGHT, CROP_WIDTH)
    flow = _flow((pixels - change / 2).view(shape), change.view(shape))
    flow = flow.reshape(crops.shape[0], -1, PIXELS // 2)
    flow = flow / (_usual_power(flow) + _LEAST_MOVEMENT).sqrt()
    return (
        pictures.view(-1, 3, CROP_HEIGHT, CROP_WIDTH),
        flow.view(-1, 2, CROP_HEIGHT // 2, CROP_WIDTH // 2),
    )


class ReaderNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first = Halving(3, _CHANNELS - 2, 4)
        self.encoder = nn.Sequential(
            Halving(_CHANNELS, 2 * _CHANNELS, 3), Halving(2 * _CHANNELS, 3 * _CHANNELS, 3)
        )
        self.project = nn.Linear(3 * _CHANNELS * PIXELS // 8**2 + 2 * PIXELS // 4**2, _WIDTH)
        self.temporal = nn.ModuleList(nn.Linear(3 * _WIDTH, _WIDTH) for _ in _DILATIONS)
        self.states = nn.Linear(_WIDTH, TICK_FRAMES * STATE_COUNT)

    def hidden_matrices(self) -> list[Tensor]:
        return [p for p in self.parameters() if p.ndim == 2 and p is not self.states.weight]

    def dropout(self, x: Tensor) -> Tensor:
        return dropped(x, _DROPOUT) if self.training else x

    def forward(self, crops: Tensor) -> Tensor:
        """From (batch, ticks, height, width) crops, the states' logits for each frame."""
        batch, ticks = crops.shape[:2]
        pictures, flow = _views(crops)
        if self.training:
            pictures, flow = (v.to(memory_format=torch.channels_last) for v in (pictures, flow))
        seen = self.encoder(torch.cat([self.first(pictures), flow], 1)).reshape(batch, ticks, -1)
        coarse_flow = functional.avg_pool2d(flow, 2).reshape(batch, ticks, -1)
        x = self.project(self.dropout(torch.cat([seen - _usual(seen) / 2, coarse_flow], 2)))
        for layer, step in zip(self.temporal, _DILATIONS, strict=True):
            padded = functional.pad(functional.layer_norm(x, [_WIDTH]), (0, 0, step, step))
            taps = [padded[:, : -2 * step], padded[:, step:-step], padded[:, 2 * step :]]
            x = x + self.dropout(functional.gelu(layer(torch.cat(taps, 2))))
        logits: Tensor = self.states(functional.layer_norm(x, [_WIDTH]))
        return logits.reshape(batch, -1, STATE_COUNT)


class Likelihoods(nn.Module):
    """What is exported: from one utterance's crops to each frame's scaled log-likelihoods."""

    def __init__(self, net: ReaderNet, priors: Tensor) -> None:
        super().__init__()
        self.net, self.priors = net, priors

    def forward(self, crops: Tensor) -> Tensor:
        chances = (_TEMPER * self.net(crops[None])[0]).softmax(1)
        scores: Tensor = ((1 - _FLOOR) * chances / self.priors + _FLOOR).log()
        return scores
