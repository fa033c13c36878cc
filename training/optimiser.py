"""Muon for the network's large kernels, and AdamW for its other weights."""

import torch
from torch import nn

RATE, ENCODER_SHARE, DECAY = 1.6e-3, 0.5, 0.05


class Optimiser:
    """For a model whose kernels have their channels last, so that each is a matrix in memory."""

    def __init__(self, model: nn.Module) -> None:
        self.matrices: dict[nn.Parameter, torch.Tensor] = {}
        large, small = [], []
        for name, weights in model.named_parameters():
            rate = RATE * (ENCODER_SHARE if name.startswith("encoder") else 1)
            group = {"lr": rate, "peak": rate, "weight_decay": DECAY * (weights.ndim > 1)}
            if weights.ndim == 4 and min(weights.shape[:2]) >= 32:
                self.matrices[weights] = _matrix(weights.detach())
                large.append(group | {"params": [self.matrices[weights]]})
            elif weights.requires_grad:
                small.append(group | {"params": [weights]})
        self.parts = (
            torch.optim.Muon(large, adjust_lr_fn="match_rms_adamw"),
            torch.optim.AdamW(small, betas=(0.9, 0.98), fused=True),
        )

    def step(self, share_of_rate: float) -> None:
        for weights, matrix in self.matrices.items():
            matrix.grad = _matrix(weights.grad)
        for part in self.parts:
            for group in part.param_groups:
                group["lr"] = share_of_rate * group["peak"]
            part.step()


def _matrix(kernel: torch.Tensor) -> torch.Tensor:
    return kernel.permute(0, 2, 3, 1).view(len(kernel), -1)
