"""NLSGD: groups, state and checkpoints. The arithmetic is in the backends."""

import warnings
from collections.abc import Callable
from typing import Any, Literal, TypeVar, overload

import torch
from torch import Tensor
from torch._compile import _disable_dynamo
from torch.optim.optimizer import Optimizer, ParamsT

from nlgrad._errors import SettingError
from nlgrad._rule import DEFAULT_NU, PAPER_PIVOT
from nlgrad.torch.backends import BACKENDS
from nlgrad.torch.checkpoint import adopt
from nlgrad.torch.plan import Stepper
from nlgrad.torch.settings import Group, check_group, gets_h

Loss = TypeVar("Loss")


class NLSGD(Optimizer):
    """SGD that passes each weight gradient through a signed power first.

    These are Algorithms 1-3 of P. Norridge, *On the benefits of non-linear weight updates*
    (arXiv 2207.12505): NL-SGD, NL-Mom with ``momentum``, and NL-NAG with ``nesterov`` as well::

        u = pivot * sign(g) * |g / pivot| ** nu      for kernels, and u = g for the rest
        v = momentum * v + u
        d = u + momentum * v  if nesterov else  v
        w = w - lr * (d + weight_decay * w)

    Kernels are the tensors with two or more axes, embeddings included. If ``params`` has names,
    those of biases and norm scales are left out whatever their shape. A group with
    ``"nonlinear": True`` or ``False`` overrides this for all its tensors.

    Args:
        params: Tensors, named tensors or groups. A group may set anything below but ``backend``.
        lr: The learning rate. The best one depends on ``nu`` and ``pivot``.
        momentum: As in ``torch.optim.SGD``. With 0 the optimizer keeps no buffers.
        nu: The power, 0 or more. 1 is plain SGD, and 0 is sign descent.
        nesterov: Whether to use Nesterov's momentum.
        weight_decay: Decoupled decay of every tensor, as in AdamW. It is not SGD's L2 factor.
        pivot: The gradient size that is left unchanged. 1 is the paper's rule.
        backend: ``"auto"`` uses a fused kernel for each tensor that allows it, and the reference
            for the rest. ``"fused"`` raises instead. ``"reference"`` uses no kernel.

    Example:
        >>> weight = torch.ones(1, 2, requires_grad=True)
        >>> optimizer = NLSGD([weight], lr=0.1)
        >>> weight.grad = torch.tensor([[4.0, -0.01]])
        >>> optimizer.step()
        >>> weight.detach()
        tensor([[0.8000, 1.0100]])
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor,
        momentum: float = 0.0,
        *,
        nu: float = DEFAULT_NU,
        nesterov: bool = False,
        weight_decay: float = 0.0,
        pivot: float = PAPER_PIVOT,
        backend: Literal["auto", "fused", "reference"] = "auto",
    ) -> None:
        if backend not in BACKENDS:
            raise SettingError(f"backend must be one of {', '.join(BACKENDS)}, not {backend!r}.")
        defaults = {
            "lr": lr,
            "momentum": momentum,
            "nu": nu,
            "nesterov": nesterov,
            "weight_decay": weight_decay,
            "pivot": pivot,
            "nonlinear": None,
        }
        check_group(defaults)
        super().__init__(params, defaults)
        self.backend = backend
        self._stepper: Stepper | None = None

    def add_param_group(self, param_group: Group) -> None:
        """Add a group of tensors, after checking its settings."""
        super().add_param_group(param_group)
        try:
            check_group(param_group)
        except SettingError:
            self.param_groups.pop()
            raise

    @overload
    def step(self, closure: None = None) -> None: ...
    @overload
    def step(self, closure: Callable[[], Loss]) -> Loss: ...
    def step(self, closure: Callable[[], Loss] | None = None) -> Loss | None:
        """Update every tensor that has a gradient. A closure runs first; its loss is returned."""
        loss = None
        if closure is not None:
            with torch.enable_grad():
                loss = closure()
        self._update()
        return loss

    # A compiled caller runs this as it stands: the kernels are already fused, and a schedule then
    # causes no recompiling. torch.compiler.disable would import the whole compiler with nlgrad.
    @_disable_dynamo
    @torch.no_grad()
    def _update(self) -> None:
        if self._stepper is None:
            self._warn_if_all_linear()
            self._stepper = Stepper()
        self._stepper.step(self.param_groups, self.state, self.backend)

    def _warn_if_all_linear(self) -> None:
        groups = [g for g in self.param_groups if g["nu"] != 1 and g["nonlinear"] is None]
        chosen = (gets_h(g, at) for g in self.param_groups for at in range(len(g["params"])))
        if groups and not any(chosen):
            warnings.warn(
                "NLSGD has no tensor with two or more axes, so nu has no effect and this is plain "
                'SGD. To give other tensors h, put them in a group with "nonlinear": True.',
                stacklevel=2,
            )

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "backend": self.backend}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Both unpickling and load_state_dict end here. Only the second has groups already.
        if hasattr(self, "param_groups"):
            adopt(state["param_groups"], state["state"], self.param_groups)
        super().__setstate__(state)
        self._stepper = None
