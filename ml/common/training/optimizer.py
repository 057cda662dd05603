"""The optimizer of the compact presets, and a wrapper that combines optimizers."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

_MOMENTUM = 0.9
_MIN_MUON_FILTERS = 16
"""A convolution with fewer filters is an output layer, which AdamW trains better."""


class ConvMuon(torch.optim.AdamW):
    """Muon for the hidden dense convolutions, and AdamW for the other parameters.

    `timm.optim.Muon` gives the same updates to 1 %, but always uses bf16: on a CPU without it, a step takes over ten
    times as long. `torch.optim.Muon` accepts only matrices.
    """

    def __init__(self, network: nn.Module, learning_rate: float, weight_decay: float = 0.05) -> None:
        depthwise = [m.weight for m in network.modules() if isinstance(m, nn.Conv2d) and m.groups > 1]
        dense = [p for p in network.parameters() if p.requires_grad and p.ndim == 4 and len(p) >= _MIN_MUON_FILTERS]
        dense = [p for p in dense if all(p is not q for q in depthwise)]
        others = [p for p in network.parameters() if p.requires_grad and all(p is not q for q in dense)]
        groups = [{"params": dense, "weight_decay": weight_decay}, {"params": others, "weight_decay": 0.0}]
        super().__init__(groups, learning_rate, betas=(0.9, 0.99), foreach=True)

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        group = self.param_groups[0]
        weights_by_shape: dict[torch.Size, list[Tensor]] = defaultdict(list)
        for weight in group["params"]:
            if weight.grad is not None:
                weights_by_shape[weight.shape].append(weight)
        for shape, weights in weights_by_shape.items():
            updates = _orthogonalize(torch.stack([self._update_momentum(weight) for weight in weights]))
            # This factor gives the update the size of AdamW's, so that one learning rate serves both.
            rate = group["lr"] * 0.2 * max(updates.shape[1:]) ** 0.5
            for weight, update in zip(weights, updates.float(), strict=True):
                update = update.reshape(shape[0], *shape[2:], shape[1]).permute(0, 3, 1, 2)
                weight.mul_(1 - group["lr"] * group["weight_decay"]).sub_(update, alpha=rate)
                weight.grad = None  # AdamW skips parameters whose grad is None.
        super().step()
        return loss

    def _update_momentum(self, weight: Tensor) -> Tensor:
        """Update the momentum of `weight`, and return its Nesterov direction as a matrix with one row per filter."""
        assert weight.grad is not None
        state = self.state[weight]
        if not state:
            state.update(step=torch.zeros(()), momentum=torch.zeros_like(weight))
        state["momentum"].lerp_(weight.grad, 1 - _MOMENTUM)
        return weight.grad.lerp(state["momentum"], _MOMENTUM).permute(0, 2, 3, 1).flatten(1)


class CombinedOptimizer(torch.optim.Optimizer):
    """Optimizers over disjoint parameters that step, schedule and resume as one."""

    def __init__(self, *optimizers: torch.optim.Optimizer) -> None:
        self.optimizers = optimizers
        super().__init__([group for optimizer in optimizers for group in optimizer.param_groups], {})

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        groups = iter(self.param_groups)
        for optimizer in self.optimizers:
            # Resuming replaces the groups and the state, so they are reassigned at each step.
            optimizer.param_groups, optimizer.state = [next(groups) for _ in optimizer.param_groups], self.state
            optimizer.step()
        return loss


def _orthogonalize(matrices: Tensor) -> Tensor:
    """Return (batch, m, n) `matrices` with singular values near 1, by five Newton-Schulz iterations."""
    is_tall = matrices.shape[1] > matrices.shape[2]
    dtype = torch.bfloat16 if supports_bf16(matrices.device.type) else torch.float32
    x = matrices.mT if is_tall else matrices
    x = (x / (x.norm(dim=(1, 2), keepdim=True) + 1e-7)).to(dtype)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.mT if is_tall else x


def supports_bf16(device: str) -> bool:
    """Return True if `device` has native bf16. Emulated bf16 is several times slower than fp32."""
    if device == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu._is_avx512_bf16_supported())
