"""Training scenes for the lip network: few faces, made to look like many."""

from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lipwise.frontends.lips import CROP_HEIGHT, CROP_WIDTH
from lipwise.frontends.media import TICK_FRAMES
from lipwise.frontends.mouth import PATCH_HEIGHT, PATCH_WIDTH
from lipwise.models.phones import SILENCE

TICKS = 48


@dataclass
class Filmed:
    """A clip's mouth patch per tick, its state per frame, and each word's text and frames."""

    name: str
    speaker: str
    patches: np.ndarray
    states: np.ndarray
    words: list[tuple[str, int, int]]


class LipScenes:
    def __init__(self, clips: list[Filmed], left_out: frozenset[str], seed: int | None) -> None:
        """Words in `left_out` are never shown, so that they can measure reading of new words."""
        self._rng, self._left_out = np.random.default_rng(seed), left_out
        self._by_speaker: dict[str, list[Filmed]] = {}
        for clip in clips:
            self._by_speaker.setdefault(clip.speaker, []).append(clip)
        self._small = {clip.name: self._halve(clip.patches) for clip in clips}
        odds = np.array([len(own) ** 0.55 for own in self._by_speaker.values()])
        self._odds = odds / odds.sum()

    @staticmethod
    def _halve(patches: np.ndarray) -> np.ndarray:
        size = (PATCH_WIDTH // 2, PATCH_HEIGHT // 2)
        return np.array([cv2.resize(p, size, interpolation=cv2.INTER_AREA) for p in patches])

    def _clips(self, odds: np.ndarray | None) -> list[Filmed]:
        return list(self._by_speaker.values())[self._rng.choice(len(self._odds), p=odds)]

    def _rest(self, clip: Filmed) -> np.ndarray:
        """A face that is not speaking, for longer than GRID shows one: its pauses, to and fro."""
        rng, ticks = self._rng, self._small[clip.name]
        before, after = (
            ticks[: max(clip.words[0][1] // 2 - 3, 2)],
            ticks[clip.words[-1][2] // 2 + 3 :],
        )
        pause = before if rng.random() < 0.6 or len(after) < 2 else after
        reach = int(rng.integers(1, min(len(pause), 12)))
        travelled = np.arange(rng.integers(40, 110)) * rng.uniform(0.1, 0.6)
        places = np.abs(travelled % (2 * reach) - reach).round().astype(int)
        rest: np.ndarray = pause[rng.integers(len(pause) - reach) + places]
        return rest

    def _timeline(self, own: list[Filmed], frames: int) -> tuple[np.ndarray, np.ndarray]:
        """Patches and states per frame: a run of speech, or words from several clips in a row."""
        rng, patches, states = self._rng, list[np.ndarray](), list[np.ndarray]()
        spliced = rng.random() < 0.3
        while sum(map(len, states)) < frames:
            clip = own[rng.integers(len(own))]
            if rng.random() < (0.04 if states else 0.2):
                rest = self._rest(clip)
                patches.append(np.stack([rest, rest]))
                states.append(np.full(len(rest), SILENCE))
                continue
            start, end = max(clip.words[0][1] - int(rng.integers(4, 40)), 0), len(clip.states)
            if spliced and states:
                first = int(rng.integers(len(clip.words)))
                last = min(first + int(rng.integers(3)), len(clip.words) - 1)
                start, end = clip.words[first][1], clip.words[last][2]
            elif spliced:
                end = clip.words[rng.integers(3)][2]
            elif rng.random() < 0.3:
                start = clip.words[rng.integers(4)][1]
            shown = np.ones(len(clip.states), bool)
            for word, first, last in clip.words:
                shown[first:last] &= word not in self._left_out
            at = start + np.flatnonzero(shown[start:end])
            ticks = self._small[clip.name]
            patches.append(ticks[np.minimum([at // 2, (at + 1) // 2], len(ticks) - 1)])
            states.append(clip.states[at])
        return np.concatenate(patches, axis=1), np.concatenate(states)

    def _sequence(self) -> tuple[np.ndarray, np.ndarray]:
        """One scene at another pace, frame rate and audio offset."""
        rng = self._rng
        pace = np.exp(
            rng.normal(-0.08, 0.13)
            + np.interp(
                np.arange(TICK_FRAMES * TICKS),
                np.linspace(0, TICK_FRAMES * TICKS, 9),
                rng.normal(0, 0.12, 9),
            )
        )
        source = np.cumsum(pace)
        pairs, states = self._timeline(self._clips(self._odds), int(source[-1]) + 4)
        patches = pairs[:, source[::TICK_FRAMES].astype(int)].mean(axis=0, dtype=np.float32)
        if rng.random() < 0.15:
            step = 25 / rng.uniform(8, 20)
            place = np.arange(TICKS) / step
            shots = [
                patches[np.minimum(np.round(k * step), TICKS - 1).astype(int)]
                for k in (place // 1, place // 1 + 1)
            ]
            patches = shots[0] + (place % 1).astype(np.float32)[:, None, None] * (
                shots[1] - shots[0]
            )
        labels = states[np.maximum(source + rng.normal(0, 0.5), 0).astype(int)]
        return patches, labels.astype(np.int64)

    def _other_face(self) -> np.ndarray:
        own = self._clips(None)
        face: np.ndarray = self._small[own[self._rng.integers(len(own))].name].mean(0, np.float32)
        return face

    def draw(self, batch: int) -> tuple[Tensor, Tensor, Tensor]:
        """Crops per tick, states per frame, and whether each scene shows a mouth at all."""
        rng = self._rng
        patches, states = (
            torch.from_numpy(np.stack(c))
            for c in zip(*(self._sequence() for _ in range(batch)), strict=True)
        )
        each = (batch, 1, 1, 1)
        resting = patches.mean(1, keepdim=True)
        other = torch.from_numpy(np.stack([self._other_face() for _ in range(batch)]))[:, None]
        other = other * resting.mean((2, 3), keepdim=True) / other.mean((2, 3), keepdim=True)
        toward = torch.rand(each) * (torch.rand(each) < 0.45)
        motion = (0.25 * torch.randn(each)).exp()
        patches = resting + toward * (other - resting) + motion * (patches - resting)
        visible = torch.from_numpy(rng.random(batch) > 0.06)
        for scene in np.flatnonzero(~visible):
            patches[scene] = self._covered(patches[scene])
        strength = 1.9 * torch.rand(each)
        return _light(_warp(patches, strength), strength), states, visible

    def _covered(self, patches: Tensor) -> Tensor:
        """A mask, a hand or a cup: something with no lips in it, over the middle of the patch."""
        rng = self._rng
        height, width = patches.shape[1:]
        cover = (
            rng.uniform(10, 240)
            + rng.uniform(0, 30) * _field(1, 1, int(rng.integers(2, 12)), (height, width))[0]
        )
        if rng.random() < 0.3:
            cover = (
                patches[:1]
                .roll(int(rng.choice([-14, 14])), 1)
                .mT[:, :height]
                .repeat(1, 1, 2)[..., :width]
            )
        top, side = int(rng.integers(0, 13)), int(rng.integers(0, 11))
        patches[:, top:, side : width - side] = cover[:, top:, side : width - side]
        return patches


def _field(
    batch: int, channels: int, knots: int, size: tuple[int, int] = (CROP_HEIGHT, CROP_WIDTH)
) -> Tensor:
    """Smooth random maps."""
    coarse = torch.randn(batch, channels, knots, knots)
    return functional.interpolate(coarse, size, mode="bicubic", align_corners=True)


def _warp(patches: Tensor, strength: Tensor) -> Tensor:
    """Another face's shape, a turned head, a mirror, and a tracker that wobbles."""
    batch, ticks, height, width = patches.shape
    distortion = torch.randn(batch, 2, 2) * torch.tensor([[0.04, 0.05], [0.05, 0.09]])
    linear = torch.eye(2) + strength[:, 0] * (
        distortion + 0.07 * torch.randn(batch, 1, 1) * torch.eye(2)
    )
    linear[:, 0] *= torch.randint(2, (batch, 1)) * 2 - 1
    columns, rows = (torch.arange(side) - (side - 1) / 2 for side in (CROP_WIDTH, CROP_HEIGHT))
    places = torch.stack(torch.meshgrid(columns, rows, indexing="xy"), 2)
    bend = 0.7 * _field(batch, 2, 4).permute(0, 2, 3, 1) + 0.8 * torch.randn(batch, 1, 1, 2)
    grid = torch.einsum("bij,hwj->bhwi", linear, places) + strength * bend
    wobble = torch.randn(batch, ticks, 1, 1, 2).cumsum(1) * 0.12 * torch.rand(batch, 1, 1, 1, 1)
    grid = (grid[:, None] + wobble).flatten(0, 1) / torch.tensor([width / 2, height / 2])
    warped = functional.grid_sample(
        patches.flatten(0, 1)[:, None], grid, padding_mode="border", align_corners=False
    )
    return warped.view(batch, ticks, CROP_HEIGHT, CROP_WIDTH)


def _light(crops: Tensor, strength: Tensor) -> Tensor:
    """Other skin, lamps, lenses and sensors."""
    batch, each = len(crops), strength.shape
    tones = (crops.clamp(2, 255) / 140).log()
    curve = 0.4 * torch.randn(each) * tones.square().clamp(max=0.5)
    shade = 0.12 * _field(batch, 1, 2) + 0.07 * _field(batch, 1, 5) + 0.03 * _field(batch, 1, 14)
    tones = tones * (0.3 * strength * torch.randn(each)).exp() + strength * (
        curve + torch.rand(each) * shade
    )
    crops = 140 * (tones + 0.4 * torch.randn(each) - 0.2).exp()
    blurred = functional.avg_pool2d(crops, 3, 1, 1, count_include_pad=False)
    crops = torch.lerp(crops, blurred, strength * (1.3 * torch.rand(each) - 0.7))
    grain = torch.randn(1, *crops.shape[1:]) * 3 * torch.rand(each) ** 3
    return (crops + grain).clamp(0, 255)
