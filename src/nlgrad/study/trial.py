"""What a training function is given, and what is kept of its run."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from nlgrad.study.optimizers import find_optimizer

if TYPE_CHECKING:
    from torch.optim import Optimizer


def _ignore(_: object) -> None:
    """Stand in for a listener. Unlike a lambda, this can be sent to another process."""


@dataclass
class Trial:
    """One run of one optimizer: the only argument of a ``train(trial)`` function."""

    optimizer: str
    settings: dict[str, float]
    epochs: int
    seed: int = 0
    device: str = "cpu"
    options: dict[str, Any] = field(default_factory=dict)
    history: dict[str, list[float]] = field(default_factory=dict, init=False)
    on_progress: Callable[[float], None] = field(default=_ignore, repr=False)
    """A training function may call this with the epochs done so far, fractions included."""
    on_log: Callable[[Mapping[str, float]], None] = field(default=_ignore, repr=False)

    def make_optimizer(self, params: Any, **overrides: float) -> Optimizer:
        """Build this trial's PyTorch optimizer over parameters or parameter groups."""
        return find_optimizer(self.optimizer).build(params, self.settings | overrides)

    def log(self, **metrics: float) -> None:
        """Add one point to each named learning curve."""
        point = {name: float(value) for name, value in metrics.items()}
        for name, value in point.items():
            self.history.setdefault(name, []).append(value)
        self.on_log(point)


@dataclass(frozen=True)
class Result:
    """A finished run. Its fields are the keys of the stored record, so they are a released format.

    ``score`` maps ``valid`` and ``test`` to the final score, which is NaN if the run diverged.
    """

    problem: str
    problem_version: int
    data: dict[str, Any]
    optimizer: str
    settings: dict[str, float]
    seed: int
    epochs: int
    options: dict[str, Any]
    device: str
    versions: dict[str, str]
    diverged: bool
    score: dict[str, float]
    seconds: float
    history: dict[str, list[float]]
