"""The training loop that both networks use."""

from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn
from tqdm import tqdm

_CHECKPOINT_STEPS = 200


def fit(
    model: nn.Module,
    losses: Callable[[], dict[str, Tensor]],
    steps: int,
    rate: float,
    checkpoint: Path,
) -> None:
    """Minimise the sum of `losses`. The rate warms up, holds, then falls over the second half."""
    matrices = [p for name, p in model.named_parameters() if p.ndim > 1 and "bias" not in name]
    others = [p for name, p in model.named_parameters() if p.ndim == 1 or "bias" in name]
    groups = [{"params": matrices, "weight_decay": 0.05}, {"params": others, "weight_decay": 0.0}]
    optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.98), fused=True)
    done, recent = 0, dict[str, float]()
    if checkpoint.exists():
        saved = torch.load(checkpoint)
        model.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
        done = saved["steps"]
    model.train()
    progress = tqdm(range(done + 1, steps + 1), checkpoint.stem, steps, initial=done, mininterval=5)
    for step in progress:
        for group in optimizer.param_groups:
            group["lr"] = rate * min(step / 150, 1.0, 2 * (1 - step / steps) + 0.01)
        parts = losses()
        optimizer.zero_grad()
        torch.autograd.backward(torch.stack(list(parts.values())).sum())
        nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
        optimizer.step()
        for name, loss in parts.items():
            recent[name] = 0.98 * recent.get(name, loss.item()) + 0.02 * loss.item()
        progress.set_postfix(recent, refresh=False)
        if step % _CHECKPOINT_STEPS == 0 or step == steps:
            state = {
                "model": model.state_dict(),
                "optimizer": optimizer.state_dict(),
                "steps": step,
            }
            torch.save(state, checkpoint.with_suffix(".part"))
            checkpoint.with_suffix(".part").replace(checkpoint)
    model.eval()
