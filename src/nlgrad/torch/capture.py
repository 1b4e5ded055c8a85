"""CUDA graphs replay a step's device work and none of its Python. Refuse what that would break."""

import warnings
from typing import Any

import torch
from torch import Tensor

from nlgrad import _rule
from nlgrad.torch.settings import Group, is_automatic, is_settling


def is_capturing() -> bool:
    """Whether the current CUDA stream is being recorded into a graph."""
    return torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()


def check_capturable(groups: list[Group], state: dict[Tensor, Any], has_stepped: bool) -> None:
    """Raise if replays of this step would not do what eager steps do."""
    for group in groups:
        trained = [param for param in group["params"] if param.grad is not None]
        lacks_buffer = any("momentum_buffer" not in state.get(param, ()) for param in trained)
        lacks_pivot = is_automatic(group) and group["measured_pivot"] is None
        if not has_stepped or lacks_pivot or (group["momentum"] and lacks_buffer):
            raise RuntimeError(
                "NLSGD sets up its kernel, buffers and pivot in its first step, which a CUDA graph "
                "cannot hold. Take a warm-up step with real gradients before capturing."
            )
        lr = group["lr"]
        if "initial_lr" in group and not (isinstance(lr, Tensor) and not lr.is_cpu):
            raise RuntimeError(
                "A CUDA graph would freeze this scheduled lr. Build the optimizer with "
                'lr=torch.tensor(..., device="cuda"), which schedulers fill in place.'
            )
        if is_settling(group):
            warnings.warn(
                f"The CUDA graph holds the pivot as it is after {group['pivot_steps']} steps. To "
                f"let it settle, capture after step {_rule.LAST_PIVOT_STEP}.",
                stacklevel=2,
            )
