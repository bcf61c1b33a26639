"""Train the audio network, in bfloat16, resuming from the last checkpoint."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from tqdm import tqdm
from transformers import WhisperModel

from lipwise.models.phones import STATE_COUNT
from lipwise.training.recipe import teacher
from lipwise.training.recipe.audio_net import (
    DELAY,
    LEVEL_ORIGIN_DB,
    LEVEL_UNIT_DB,
    WIDTH,
    AudioNet,
    from_whisper,
)
from lipwise.training.recipe.loop import fit
from lipwise.training.recipe.scenes import Scenes

BATCH = 12


def _batch(scenes: Scenes, size: int) -> list[Tensor]:
    drawn = [vars(scenes.draw()).values() for _ in range(size)]
    return [torch.from_numpy(np.stack(column)) for column in zip(*drawn, strict=True)]


def state_priors(scenes: Scenes) -> np.ndarray:
    """Log-frequencies of the states, which turn the network's posteriors into likelihoods."""
    states = np.concatenate([scenes.draw().states for _ in tqdm(range(2000), "priors")])
    counts = np.bincount(states, minlength=STATE_COUNT) + 1
    return np.asarray(np.log(counts / counts.sum()), np.float32)


def train_audio(scenes: Scenes, taught: np.ndarray, steps: int, checkpoint: Path) -> AudioNet:
    torch.manual_seed(0)
    encoder = WhisperModel.from_pretrained("openai/whisper-tiny").encoder.eval()
    with torch.no_grad():
        net = from_whisper(encoder, _batch(scenes, 64)[0])
    imitate = nn.Linear(WIDTH, teacher.SIZE)
    memory, compiled = net.memory(BATCH), torch.compile(lambda x: net(x, memory)[0])

    def losses() -> dict[str, Tensor]:
        features, *targets = _batch(scenes, BATCH)
        states, rows, levels = (target[:, :-DELAY] for target in targets)
        with torch.autocast("cpu"):
            hidden = compiled(features)[:, DELAY:]
            logits, imitation = net.states(hidden).float(), imitate(hidden).float()
        wanted = torch.from_numpy(taught[rows.numpy()]).float()
        levels = (levels - LEVEL_ORIGIN_DB) / LEVEL_UNIT_DB
        level_errors = (net.levels(hidden.float()) - levels.nan_to_num()).abs()
        return {
            "states": functional.cross_entropy(logits.flatten(0, 1), states.flatten()),
            "teacher": 1.5 * ((imitation - wanted).square().mean(2) * (rows >= 0)).mean(),
            "levels": 0.7 * (level_errors * levels.isfinite()).mean(),
        }

    fit(nn.ModuleList([net, imitate]), losses, steps, 7e-4, checkpoint)
    return net
