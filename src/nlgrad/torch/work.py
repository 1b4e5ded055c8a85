"""Collect what one step needs from an optimizer's groups and state."""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from nlgrad.torch.memory import axis_strides, is_dense
from nlgrad.torch.settings import Group, Settings, read_settings

State = dict[Tensor, dict[str, Any]]


@dataclass
class Work:
    """The groups of one step, and their tensors that have a gradient."""

    # One entry per group.
    groups: list[Group]
    settings: list[Settings] = field(default_factory=list)
    positions: list[list[int]] = field(default_factory=list)
    # One entry per tensor.
    params: list[Tensor] = field(default_factory=list)
    grads: list[Tensor] = field(default_factory=list)
    velocities: list[Tensor | None] = field(default_factory=list)

    def places(self) -> list[tuple[int, int]]:
        """For each tensor, the index of its group and its position there."""
        return [(group, at) for group, positions in enumerate(self.positions) for at in positions]


def gather(groups: list[Group], state: State) -> Work:
    """Collect the tensors. Those with momentum get a buffer of zeros if they have none."""
    work = Work(groups)
    for group in groups:
        settings, params = read_settings(group), group["params"]
        grads = [param.grad for param in params]
        positions = [at for at, grad in enumerate(grads) if grad is not None]
        if len(positions) < len(params):
            params, grads = [params[at] for at in positions], [grads[at] for at in positions]
        work.settings.append(settings)
        work.positions.append(positions)
        work.params += params
        work.grads += grads
        work.velocities += _velocities(params, state) if settings.momentum else [None] * len(params)
    return work


def _velocities(params: list[Tensor], state: State) -> list[Tensor]:
    try:
        return [state[param]["momentum_buffer"] for param in params]
    except KeyError:
        for param in params:
            if "momentum_buffer" not in state[param]:
                state[param]["momentum_buffer"] = new_velocity(param)
        return _velocities(params, state)


def new_velocity(param: Tensor, values: Tensor | None = None) -> Tensor:
    """A momentum buffer with the weight's dtype, device and memory order."""
    if values is not None and values.shape != param.shape:
        raise ValueError(
            f"A momentum buffer of shape {tuple(values.shape)} does not fit its weight, of shape "
            f"{tuple(param.shape)}. Build the optimizer on the model that this state came from, "
            "with the parameters in the same order."
        )
    # A buffer made in inference mode could not be updated outside it.
    with torch.inference_mode(False), torch.no_grad():
        velocity = torch.zeros_like(param)
        if values is None:
            return velocity
        # torch.optim.SGD keeps a sparse buffer for sparse gradients.
        return velocity.copy_(values.to_dense() if values.is_sparse else values)


def conform_velocities(groups: list[Group], state: State) -> None:
    """Let momentum buffers follow weights that were cast, moved or laid out anew."""
    for group in groups:
        for param in group["params"]:
            velocity = state.get(param, {}).get("momentum_buffer")
            if velocity is not None and not _conforms(velocity, param):
                state[param]["momentum_buffer"] = new_velocity(param, velocity)


def _conforms(velocity: Tensor, param: Tensor) -> bool:
    if (velocity.shape, velocity.dtype, velocity.device) != (
        param.shape,
        param.dtype,
        param.device,
    ):
        return False
    return axis_strides(velocity) == axis_strides(param) or not is_dense(param)
