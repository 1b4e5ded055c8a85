"""Non-linear gradient optimizers for PyTorch."""

from nlgrad._errors import require_extras

try:
    from nlgrad.torch.optimizer import NLSGD
except ModuleNotFoundError:
    require_extras("torch")
    raise

__all__ = ["NLSGD"]
