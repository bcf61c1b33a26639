"""Train the lip network."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lipwise.models.lip_layers import SOFTENING
from lipwise.models.phones import STATE_COUNT, viseme_states
from lipwise.training.recipe.lip_net import DELAY, LipNet
from lipwise.training.recipe.lip_scenes import LipScenes
from lipwise.training.recipe.loop import fit

BATCH = 16


def train_lips(scenes: LipScenes, steps: int, checkpoint: Path) -> LipNet:
    torch.manual_seed(0)
    net = LipNet()
    net.encoder.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    memory = net.memory(BATCH)
    in_viseme = functional.one_hot(torch.from_numpy(viseme_states())).float()

    def losses() -> dict[str, Tensor]:
        crops, states, visible = scenes.draw(BATCH)
        with torch.autocast("cpu"):
            logits, seen, _ = net(crops, memory)[0]
        logits, states = logits[visible, DELAY:].float(), states[visible, :-DELAY]
        visemes = (logits.softmax(2) @ in_viseme * in_viseme[states]).sum(2)
        wanted = visible[:, None, None].expand_as(seen).float()
        return {
            "states": functional.cross_entropy(logits.flatten(0, 1), states.flatten()),
            "visemes": -0.5 * (visemes + 1e-4).log().mean(),
            "visible": functional.binary_cross_entropy_with_logits(seen.float(), wanted),
        }

    fit(net, losses, steps, 2.5e-3, checkpoint)
    return net


def lip_priors(scenes: LipScenes) -> np.ndarray:
    """Log-frequencies of the states in training, softened as the posteriors are."""
    states = torch.cat([scenes.draw(BATCH)[1] for _ in range(60)]).flatten().numpy()
    frequencies = np.bincount(states, minlength=STATE_COUNT) / len(states)
    return np.log(frequencies @ SOFTENING).astype(np.float32)
