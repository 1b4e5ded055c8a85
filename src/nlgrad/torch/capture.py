"""CUDA graphs replay a step's device work and none of its Python. Refuse what that would break."""

import warnings

import torch
from torch import Tensor
from torch.optim import Optimizer

from nlgrad import _rule
from nlgrad.torch.conversion import has_scheduler
from nlgrad.torch.settings import gets_h, is_settling


def is_capturing() -> bool:
    """Whether the current CUDA stream is being recorded into a graph."""
    return torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()


def check_capturable(optimizer: Optimizer, has_stepped: bool) -> None:
    """Raise if replays of this step would not do what eager steps do."""
    is_scheduled = has_scheduler(optimizer)
    for group in optimizer.param_groups:
        trained = {at: param for at, param in enumerate(group["params"]) if param.grad is not None}
        buffers = [optimizer.state.get(p, {}).get("momentum_buffer") for p in trained.values()]
        lacks_buffer = group["momentum"] and any(buffer is None for buffer in buffers)
        is_measuring = is_settling(group) and any(gets_h(group, at) for at in trained)
        if not has_stepped or lacks_buffer or (is_measuring and not group["measured_pivot"]):
            raise RuntimeError(
                "NLSGD sets up its kernel, buffers and pivot in its first step, which a CUDA graph "
                "cannot hold. Take a warm-up step with real gradients before capturing."
            )
        if group["lr"].is_cpu if isinstance(group["lr"], Tensor) else is_scheduled:
            raise RuntimeError(
                "A CUDA graph would freeze this lr. Build the optimizer with "
                'lr=torch.tensor(..., device="cuda"), which schedulers fill in place.'
            )
        if is_measuring:
            warnings.warn(
                f"The CUDA graph holds the pivot as it is after {group['pivot_steps']} steps. To "
                f"let it settle, capture after step {_rule.LAST_PIVOT_STEP}.",
                stacklevel=2,
            )
        if any(param.is_cpu for param in trained.values()):
            warnings.warn("Replays will not step the tensors that are on the CPU.", stacklevel=2)
