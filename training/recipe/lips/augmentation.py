"""Augmentation that makes few faces and cameras look like many."""

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lipwise.frontends.media import TICK_RATE
from lipwise.frontends.video.lips import CROP_HEIGHT, CROP_WIDTH
from lipwise.frontends.video.mouth import PATCH_HEIGHT, PATCH_WIDTH


def halved(patches: np.ndarray) -> np.ndarray:
    """At the scale of a crop, with the margin that `warped` needs."""
    size = (PATCH_WIDTH // 2, PATCH_HEIGHT // 2)
    return np.array([cv2.resize(p, size, interpolation=cv2.INTER_AREA) for p in patches])


def paces(frames: int, mean_log: float, rng: np.random.Generator) -> np.ndarray:
    """How fast to play each frame: a scene has a pace of its own, and wanders around that."""
    knots = rng.normal(mean_log, 0.13) + rng.normal(0, 0.12, 9)
    return np.exp(np.interp(np.arange(frames), np.linspace(0, frames, len(knots)), knots))


def at_lower_rate(patches: np.ndarray, pictures_a_second: float) -> np.ndarray:
    """The ticks that a slower camera would have given."""
    step = TICK_RATE / pictures_a_second
    place = np.arange(len(patches)) / step
    before, after = (
        patches[np.minimum(np.round(shot * step), len(patches) - 1).astype(int)]
        for shot in (place // 1, place // 1 + 1)
    )
    blended: np.ndarray = before + (place % 1).astype(np.float32)[:, None, None] * (after - before)
    return blended


def smooth_field(
    batch: int, channels: int, knots: int, size: tuple[int, int] = (CROP_HEIGHT, CROP_WIDTH)
) -> Tensor:
    """Smooth random maps."""
    coarse = torch.randn(batch, channels, knots, knots)
    return functional.interpolate(coarse, size, mode="bicubic", align_corners=True)


def warped(patches: Tensor, strength: Tensor) -> Tensor:
    """Another face's shape, a turned head, a mirror, and a tracker that wobbles."""
    batch, ticks, height, width = patches.shape
    distortion = torch.randn(batch, 2, 2) * torch.tensor([[0.04, 0.05], [0.05, 0.09]])
    linear = torch.eye(2) + strength[:, 0] * (
        distortion + 0.07 * torch.randn(batch, 1, 1) * torch.eye(2)
    )
    linear[:, 0] *= torch.randint(2, (batch, 1)) * 2 - 1
    columns, rows = (torch.arange(side) - (side - 1) / 2 for side in (CROP_WIDTH, CROP_HEIGHT))
    places = torch.stack(torch.meshgrid(columns, rows, indexing="xy"), 2)
    bend = 0.7 * smooth_field(batch, 2, 4).permute(0, 2, 3, 1) + 0.8 * torch.randn(batch, 1, 1, 2)
    grid = torch.einsum("bij,hwj->bhwi", linear, places) + strength * bend
    wobble = torch.randn(batch, ticks, 1, 1, 2).cumsum(1) * 0.12 * torch.rand(batch, 1, 1, 1, 1)
    grid = (grid[:, None] + wobble).flatten(0, 1) / torch.tensor([width / 2, height / 2])
    cut = functional.grid_sample(
        patches.flatten(0, 1)[:, None], grid, padding_mode="border", align_corners=False
    )
    return cut.view(batch, ticks, CROP_HEIGHT, CROP_WIDTH)


def _box_filter(size: int) -> Tensor:
    near = ((torch.arange(size)[:, None] - torch.arange(size)).abs() < 2).float()
    return near / near.sum(1, keepdim=True)


def relit(crops: Tensor, strength: Tensor) -> Tensor:
    """Other skin, lamps, lenses and sensors."""
    batch, each = len(crops), strength.shape
    tones = (crops.clamp(2, 255) / 140).log()
    curve = 0.4 * torch.randn(each) * tones.square().clamp(max=0.5)
    shade = (
        0.12 * smooth_field(batch, 1, 2)
        + 0.07 * smooth_field(batch, 1, 5)
        + 0.03 * smooth_field(batch, 1, 14)
    )
    tones = tones * (0.3 * strength * torch.randn(each)).exp() + strength * (
        curve + torch.rand(each) * shade
    )
    crops = 140 * (tones + 0.4 * torch.randn(each) - 0.2).exp()
    blurred = _box_filter(CROP_HEIGHT) @ crops @ _box_filter(CROP_WIDTH).T
    crops = torch.lerp(crops, blurred, strength * (1.3 * torch.rand(each) - 0.7))
    grain = torch.randn(1, *crops.shape[1:]) * 3 * torch.rand(each) ** 3
    return (crops + grain).clamp(0, 255)
