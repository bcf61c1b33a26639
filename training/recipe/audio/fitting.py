"""Train the audio network, resuming from the last checkpoint."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from tqdm import tqdm
from transformers import WhisperModel

from lipwise.models.grammar.phones import STATE_COUNT
from lipwise.training.recipe.audio import teacher
from lipwise.training.recipe.audio.network import (
    DELAY,
    LEVEL_ORIGIN_DB,
    LEVEL_UNIT_DB,
    WIDTH,
    AudioNet,
    from_whisper,
)
from lipwise.training.recipe.audio.scenes import Scenes
from lipwise.training.recipe.loop import fit
from lipwise.training.recipe.precision import mixed_precision

BATCH = 12


def batch(scenes: Scenes, size: int) -> list[Tensor]:
    drawn = [vars(scenes.draw()).values() for _ in range(size)]
    return [torch.from_numpy(np.stack(column)) for column in zip(*drawn, strict=True)]


def state_priors(scenes: Scenes, count: int) -> np.ndarray:
    """Log-frequencies of the states, which turn the network's posteriors into likelihoods."""
    states = np.concatenate([scenes.draw().states for _ in tqdm(range(count), "priors")])
    counts = np.bincount(states, minlength=STATE_COUNT) + 1
    return np.asarray(np.log(counts / counts.sum()), np.float32)


def level_loss(net: AudioNet, hidden: Tensor, decibels: Tensor) -> Tensor:
    levels = (decibels - LEVEL_ORIGIN_DB) / LEVEL_UNIT_DB
    errors: Tensor = (net.levels(hidden) - levels.nan_to_num()).abs()
    return 0.7 * (errors * levels.isfinite()).mean()


def _fit(
    parts: nn.ModuleList,
    scenes: Scenes,
    taught: np.ndarray,
    steps: int,
    rate: float,
    checkpoint: Path,
    by_muon: Sequence[Tensor] = (),
) -> None:
    net, imitate = parts
    assert isinstance(net, AudioNet)
    memory, compiled = net.memory(BATCH), torch.compile(lambda x: net(x, memory)[0])

    def losses() -> dict[str, Tensor]:
        features, *targets = batch(scenes, BATCH)
        states, rows, levels = (target[:, :-DELAY] for target in targets)
        with mixed_precision():
            hidden = compiled(features)[:, DELAY:]
            logits, imitation = net.states(hidden).float(), imitate(hidden).float()
        # The teacher has not heard the corpus that tuning adds.
        rows = rows.where(rows < len(taught), -1)
        wanted = torch.from_numpy(taught[rows.numpy()]).float()
        return {
            "states": functional.cross_entropy(logits.flatten(0, 1), states.flatten()),
            "teacher": 1.5 * ((imitation - wanted).square().mean(2) * (rows >= 0)).mean(),
            "levels": level_loss(net, hidden.float(), levels),
        }

    fit(parts, losses, steps, rate, checkpoint, by_muon)


def with_imitator(net: AudioNet) -> nn.ModuleList:
    return nn.ModuleList([net, nn.Linear(WIDTH, teacher.SIZE)])


def train_audio(scenes: Scenes, taught: np.ndarray, steps: int, checkpoint: Path) -> AudioNet:
    torch.manual_seed(0)
    encoder = WhisperModel.from_pretrained("openai/whisper-tiny").encoder.eval()
    with torch.no_grad():
        net = from_whisper(encoder, batch(scenes, 64)[0])
    _fit(with_imitator(net), scenes, taught, steps, 7e-4, checkpoint)
    return net


def tune_audio(
    scenes: Scenes, taught: np.ndarray, steps: int, start: Path, checkpoint: Path
) -> AudioNet:
    """Go on from the checkpoint `start`. A quarter of the weights learn as much as all would."""
    net = AudioNet()
    parts = with_imitator(net)
    parts.load_state_dict(torch.load(start)["model"])
    tuned = [net.first, *(layer.merge for layer in net.stack)]
    tuned += [layer.contract for layer in net.stack[1::2]]
    for weights in net.parameters():
        weights.requires_grad_(weights.ndim == 1)
    for layer in (*tuned, net.states, net.levels):
        layer.requires_grad_()
    _fit(parts, scenes, taught, steps, 4e-4, checkpoint, [layer.weight for layer in tuned])
    return net
