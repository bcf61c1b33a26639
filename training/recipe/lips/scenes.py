"""Training scenes for the lip network: few faces, made to look like many."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lipwise.frontends.media import TICK_FRAMES
from lipwise.models.grammar.phones import SILENCE
from lipwise.training.recipe.lips.augmentation import (
    at_lower_rate,
    halved,
    paces,
    relit,
    smooth_field,
    warped,
)
from lipwise.training.recipe.word_objectives import PAUSE, word_numbers

TICKS = 48
# Some scenes are hardly altered, or the fine timing that tells "b" from "p" would never be seen.
_CALM_SHARE, _CALM = 0.3, 0.15


@dataclass
class Filmed:
    """A clip's mouth patch per tick, its state per frame, and each word's text and frames."""

    name: str
    speaker: str
    patches: np.ndarray
    states: np.ndarray
    words: list[tuple[str, int, int]]


class Batch(NamedTuple):
    """Per scene: crops per tick; per frame the state, the word's number and whether a mouth can be
    seen; and whether the words are spliced in any order.
    """

    crops: Tensor
    states: Tensor
    words: np.ndarray
    visible: Tensor
    spliced: np.ndarray


class LipScenes:
    def __init__(self, clips: list[Filmed], left_out: frozenset[str], seed: int | None) -> None:
        """Words in `left_out` are never shown, so that they can measure reading of new words."""
        self._rng, self._left_out = np.random.default_rng(seed), left_out
        self.vocabulary = sorted({word for clip in clips for word, _, _ in clip.words} - left_out)
        self._labels = {clip.name: self._label(clip) for clip in clips}
        self._by_speaker: dict[str, list[Filmed]] = {}
        for clip in clips:
            self._by_speaker.setdefault(clip.speaker, []).append(clip)
        self._small = {clip.name: halved(clip.patches) for clip in clips}
        odds = np.array([len(own) ** 0.55 for own in self._by_speaker.values()])
        self._odds = odds / odds.sum()

    def _label(self, clip: Filmed) -> np.ndarray:
        shown = [span for span in clip.words if span[0] not in self._left_out]
        return np.column_stack(
            [clip.states, word_numbers(shown, self.vocabulary, len(clip.states))]
        )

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

    def _timeline(
        self, own: list[Filmed], frames: int, spliced: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Patches and labels per frame: a run of speech, or words from several clips in a row."""
        rng, patches, labels = self._rng, list[np.ndarray](), list[np.ndarray]()
        while sum(map(len, labels)) < frames:
            clip = own[rng.integers(len(own))]
            if rng.random() < (0.025 if labels else 0.13):
                rest = self._rest(clip)
                patches.append(np.stack([rest, rest]))
                labels.append(np.tile([SILENCE, PAUSE], (len(rest), 1)))
                continue
            start, end = max(clip.words[0][1] - int(rng.integers(4, 40)), 0), len(clip.states)
            if rng.random() < 0.75:
                start = max(clip.words[0][1] - int(rng.integers(4, 20)), 0)
                end = min(clip.words[-1][2] + int(rng.integers(4, 14)), end)
            if spliced and labels:
                first = int(rng.integers(len(clip.words)))
                last = min(first + int(rng.integers(3)), len(clip.words) - 1)
                start, end = clip.words[first][1], clip.words[last][2]
            elif spliced:
                end = clip.words[rng.integers(3)][2]
            elif not labels and rng.random() < 0.4:
                start = clip.words[rng.integers(4)][1]
            shown = np.ones(len(clip.states), bool)
            for word, first, last in clip.words:
                shown[first:last] &= word not in self._left_out
            at = start + np.flatnonzero(shown[start:end])
            ticks = self._small[clip.name]
            patches.append(ticks[np.minimum([at // 2, (at + 1) // 2], len(ticks) - 1)])
            labels.append(self._labels[clip.name][at])
        return np.concatenate(patches, axis=1), np.concatenate(labels)

    def _sequence(self, wild: float, spliced: bool) -> tuple[np.ndarray, np.ndarray]:
        """One scene at another pace, frame rate and audio offset."""
        rng = self._rng
        source = np.cumsum(paces(TICK_FRAMES * TICKS, -0.08, rng) ** wild)
        pairs, labels = self._timeline(self._clips(self._odds), int(source[-1]) + 4, spliced)
        patches = pairs[:, source[::TICK_FRAMES].astype(int)].mean(axis=0, dtype=np.float32)
        if rng.random() < 0.15 * wild:
            patches = at_lower_rate(patches, rng.uniform(8, 20))
        return patches, labels[np.maximum(source + rng.normal(0, 0.5 * wild), 0).astype(int)]

    def _other_face(self) -> np.ndarray:
        own = self._clips(None)
        face: np.ndarray = self._small[own[self._rng.integers(len(own))].name].mean(0, np.float32)
        return face

    def draw(self, batch: int) -> Batch:
        rng, each = self._rng, (batch, 1, 1, 1)
        wildness = np.where(rng.random(batch) < _CALM_SHARE, _CALM, 1.0)
        spliced = rng.random(batch) < 0.3
        patches, labels = (
            torch.from_numpy(np.stack(column))
            for column in zip(*map(self._sequence, wildness, spliced, strict=True), strict=True)
        )
        wild = torch.from_numpy(wildness).float().view(each)
        resting = patches.mean(1, keepdim=True)
        other = torch.from_numpy(np.stack([self._other_face() for _ in range(batch)]))[:, None]
        other = other * resting.mean((2, 3), keepdim=True) / other.mean((2, 3), keepdim=True)
        toward = wild * torch.rand(each) * (torch.rand(each) < 0.35)
        motion = (0.25 * wild * torch.randn(each)).exp()
        patches = resting + toward * (other - resting) + motion * (patches - resting)
        visible = torch.ones(batch, TICKS, dtype=torch.bool)
        for scene in np.flatnonzero(rng.random(batch) < 0.09):
            start = max(int(rng.integers(-20, TICKS - 10)), 0)
            span = scene, slice(start, start + int(rng.integers(10, 2 * TICKS)))
            patches[span], visible[span] = self._covered(patches[span]), False
        visible = visible.repeat_interleave(TICK_FRAMES, 1)
        strength = 1.8 * wild * torch.rand(each)
        crops = relit(warped(patches, strength), strength)
        return Batch(crops, labels[..., 0], labels[..., 1].numpy(), visible, spliced)

    def _covered(self, patches: Tensor) -> Tensor:
        """A mask, a hand or a cup: something with no lips in it, over the middle of the patch."""
        rng = self._rng
        height, width = patches.shape[1:]
        cover = (
            rng.uniform(10, 240)
            + rng.uniform(0, 30) * smooth_field(1, 1, int(rng.integers(2, 12)), (height, width))[0]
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
