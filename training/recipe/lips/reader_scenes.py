"""Training scenes for the lip reader: stretches of any speech, labelled by the audio network."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from lipwise.frontends.media import TICK_FRAMES
from lipwise.models.grammar.phones import SILENCE, STATE_COUNT
from lipwise.models.scorers.lip_reader import shifted
from lipwise.training.recipe.lips.augmentation import at_lower_rate, paces, relit, warped

TICKS = 40
_SLOW_CAMERA_SHARE, _RESTING_SHARE = 0.12, 0.04
# A speaker is drawn as often as the length of their clips to this power.
_LENGTH_POWER = 0.65


@dataclass
class Footage:
    """A clip's `halved` mouth patch per tick, and its states' posteriors per frame."""

    speaker: str
    patches: np.ndarray
    targets: np.ndarray

    def in_step(self, offset: int) -> Footage:
        """The lips come `offset` frames after the sound."""
        return Footage(self.speaker, self.patches, shifted(self.targets, -offset))


class ReaderScenes:
    def __init__(self, clips: list[Footage], seed: int | None) -> None:
        self._clips = [clip for clip in clips if len(clip.patches) > TICKS]
        self._rng, ticks = np.random.default_rng(seed), Counter[str]()
        for clip in self._clips:
            ticks[clip.speaker] += len(clip.patches)
        odds = [len(c.patches) * ticks[c.speaker] ** (_LENGTH_POWER - 1) for c in self._clips]
        self._odds = np.divide(odds, sum(odds))

    @property
    def priors(self) -> Tensor:
        """How often each state is shown, but for the faces at rest."""
        shares = self._odds @ np.array([clip.targets.mean(axis=0) for clip in self._clips])
        return torch.from_numpy(shares + 1e-4).float()

    def _scene(self) -> tuple[np.ndarray, np.ndarray]:
        rng = self._rng
        clip = self._clips[rng.choice(len(self._clips), p=self._odds)]
        last = TICK_FRAMES * (len(clip.patches) - 1) - 1
        frames = np.cumsum(paces(TICK_FRAMES * TICKS, -0.08, rng))
        frames *= min(last / frames[-1], 1)
        frames += rng.uniform(0, max(last - frames[-1], 0))
        targets = clip.targets[frames.round().astype(int)]
        if rng.random() < _RESTING_SHARE:
            # These clips show few long pauses, and a user's camera little else.
            frames[:], targets = frames[0], np.eye(STATE_COUNT)[[SILENCE] * len(frames)]
        ticks, between = np.divmod(frames[::TICK_FRAMES] / TICK_FRAMES, 1)
        before, after = (clip.patches[ticks.astype(int) + n].astype(np.float32) for n in (0, 1))
        patches = before + between.astype(np.float32)[:, None, None] * (after - before)
        if rng.random() < _SLOW_CAMERA_SHARE:
            patches = at_lower_rate(patches, rng.uniform(8, 20))
        return patches, targets.astype(np.float32)

    def draw(self, batch: int) -> tuple[Tensor, Tensor]:
        """Crops per tick, and targets per frame."""
        scenes, each = [self._scene() for _ in range(batch)], (batch, 1, 1, 1)
        patches, targets = (torch.from_numpy(np.stack(part)) for part in zip(*scenes, strict=True))
        resting, strength = patches.mean(1, keepdim=True), 1.8 * torch.rand(each)
        patches = resting + (0.15 * torch.randn(each)).exp() * (patches - resting)
        return relit(warped(patches, strength), strength), targets
