"""Muon (Jordan and others, 2024), which steps along a matrix's orthogonalised momentum.

torch's own always works in bfloat16. Where that is emulated, it takes longer than the network.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from lipwise.training.recipe.precision import FASTEST

_MOMENTUM, _NEWTON_SCHULZ_STEPS = 0.95, 5
# The size of AdamW's usual step, so that one learning rate serves both.
_STEP_RMS = 0.2


def _orthogonalised(matrix: Tensor) -> Tensor:
    if len(matrix) > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    x = (matrix / (matrix.norm() + 1e-7)).to(FASTEST)
    for _ in range(_NEWTON_SCHULZ_STEPS):
        gram = x @ x.T
        x = 3.4445 * x + (2.0315 * gram @ gram - 4.775 * gram) @ x
    return x


class Muon(torch.optim.Optimizer):
    def __init__(self, matrices: Sequence[Tensor], weight_decay: float) -> None:
        super().__init__(matrices, {"lr": 0.0, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        [group] = self.param_groups
        for matrix in (matrix for matrix in group["params"] if matrix.grad is not None):
            momentum = self.state[matrix].setdefault("momentum", torch.zeros_like(matrix))
            momentum.lerp_(matrix.grad, 1 - _MOMENTUM)
            direction = _orthogonalised(matrix.grad.lerp(momentum, _MOMENTUM))
            matrix.mul_(1 - group["lr"] * group["weight_decay"])
            matrix.sub_(direction, alpha=group["lr"] * _STEP_RMS * max(matrix.shape) ** 0.5)
