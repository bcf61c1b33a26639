"""Tune the audio network for voices across a room, for clipping, and for fainter talkers.

Its first training had reverberation mostly on babble, so it took a distant voice for noise. The
targets are its own posteriors on the clean speech, which keeps its scores on their scale.
"""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from lipwise.models.grammar.phones import SILENCE, STATE_COUNT
from lipwise.models.scorers.network import NetworkScorer
from lipwise.training.recipe.audio.fitting import batch, level_loss
from lipwise.training.recipe.audio.labels import Labelled, frame_scores
from lipwise.training.recipe.audio.network import DELAY, AudioNet
from lipwise.training.recipe.audio.scenes import UNKNOWN, Scenes
from lipwise.training.recipe.loop import fit
from lipwise.training.recipe.precision import mixed_precision

_BATCH, _RATE = 8, 2e-4


def clean_posteriors(scorer: NetworkScorer, clips: list[Labelled]) -> np.ndarray:
    """One row per frame of `clips`."""
    heard = []
    for clip in tqdm(clips, "posteriors", mininterval=10):
        scores = frame_scores(scorer, clip.pcm / np.float32(32768))
        heard.append(np.exp(scores + scorer.log_priors).astype(np.float16))
    return np.concatenate(heard)


def tune(net: AudioNet, scenes: Scenes, clean: np.ndarray, steps: int, checkpoint: Path) -> None:
    memory = net.memory(_BATCH)

    def losses() -> dict[str, Tensor]:
        features, *targets = batch(scenes, _BATCH)
        states, rows, levels = (target[:, :-DELAY] for target in targets)
        with mixed_precision():
            hidden = net(features, memory)[0][:, DELAY:].float()
        wanted = torch.from_numpy(clean[rows.numpy()]).float()
        wanted[rows < 0] = torch.eye(STATE_COUNT)[SILENCE]
        surprise = -(wanted * net.states(hidden).log_softmax(2)).sum(2)
        return {
            "states": (surprise * (states != UNKNOWN)).mean(),
            "levels": level_loss(net, hidden, levels),
        }

    fit(net, losses, steps, _RATE, checkpoint)
