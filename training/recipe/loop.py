"""The training loop that the networks share, and the tie between torch and `DenominatorGraph`."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import tqdm

from lipwise.training.recipe.muon import Muon
from lipwise.training.recipe.word_objectives import DenominatorGraph

_CHECKPOINT_STEPS, _DECAY = 200, 0.05


def word_loss(
    denominator: DenominatorGraph, scores: Tensor, words: np.ndarray, low: float, high: float
) -> Tensor:
    value, gradient = denominator.loss(scores.detach().numpy(), words, low, high)
    linear = (scores * torch.from_numpy(gradient)).sum()
    return linear - linear.detach() + value


def _optimizers(
    model: nn.Module, by_muon: Sequence[Tensor], paces: Mapping[str, float]
) -> list[torch.optim.Optimizer]:
    alike: dict[tuple[float, float], list[Tensor]] = {}
    for name, weights in model.named_parameters():
        if weights not in set(by_muon):
            decay = _DECAY if weights.ndim > 1 and "bias" not in name else 0.0
            alike.setdefault((decay, paces.get(name.split(".")[0], 1.0)), []).append(weights)
    groups = [{"params": p, "weight_decay": key[0], "pace": key[1]} for key, p in alike.items()]
    adam = torch.optim.AdamW(groups, betas=(0.9, 0.98), fused=True)
    if not by_muon:
        return [adam]
    return [adam, Muon(by_muon, _DECAY)]


def fit(
    model: nn.Module,
    losses: Callable[[], dict[str, Tensor]],
    steps: int,
    rate: float,
    checkpoint: Path,
    by_muon: Sequence[Tensor] = (),
    paces: Mapping[str, float] | None = None,
) -> None:
    """Minimise the sum of `losses`. The rate warms up, holds, then falls over the second half.

    `paces` multiplies the rate of the parts of `model` that it names.
    """
    optimizers = _optimizers(model, by_muon, paces or {})
    done, recent = 0, dict[str, float]()
    if checkpoint.exists():
        saved = torch.load(checkpoint)
        model.load_state_dict(saved["model"])
        for optimizer, state in zip(optimizers, saved["optimizers"], strict=True):
            optimizer.load_state_dict(state)
        done = saved["steps"]
    model.train()
    progress = tqdm(range(done + 1, steps + 1), checkpoint.stem, steps, initial=done, mininterval=5)
    for step in progress:
        now = rate * min(step / 150, 1.0, 2 * (1 - step / steps) + 0.01)
        for group in (group for optimizer in optimizers for group in optimizer.param_groups):
            group["lr"] = now * group.get("pace", 1.0)
        parts = losses()
        model.zero_grad()
        torch.autograd.backward(torch.stack(list(parts.values())).sum())
        nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
        for optimizer in optimizers:
            optimizer.step()
        for name, loss in parts.items():
            recent[name] = 0.98 * recent.get(name, loss.item()) + 0.02 * loss.item()
        progress.set_postfix(recent, refresh=False)
        if step % _CHECKPOINT_STEPS == 0 or step == steps:
            state = {
                "model": model.state_dict(),
                "optimizers": [optimizer.state_dict() for optimizer in optimizers],
                "steps": step,
            }
            torch.save(state, checkpoint.with_suffix(".part"))
            checkpoint.with_suffix(".part").replace(checkpoint)
    model.eval()
