"""Make loaded groups and state fit for use, where PyTorch's own loading leaves gaps."""

import torch
from torch import Tensor

from nlgrad._errors import SettingError
from nlgrad.torch.conversion import convert_group
from nlgrad.torch.settings import Group, check_group, read_settings
from nlgrad.torch.work import State, new_velocity


def adopt(groups: list[Group], state: State, live_groups: list[Group]) -> None:
    """Complete and check what was loaded, in place. If this raises, nothing live has changed."""
    for group, live in zip(groups, live_groups, strict=True):
        is_foreign = "nu" not in group
        if is_foreign:
            if "dampening" not in group:
                raise SettingError(
                    "This checkpoint is neither NLSGD's nor torch.optim.SGD's, so its lr and state "
                    "mean nothing here. Load the model's weights only."
                )
            converted = convert_group(group)
            group.clear()
            group.update(converted)
        for key, value in live.items():
            group.setdefault(key, value)
        if is_foreign:
            check_group(group)
        # Whatever a step accepts must load, such as an lr that a schedule rounded to below 0.
        read_settings(group)
        for param in group["params"]:
            # PyTorch checks no shapes, and shares with the source whatever needs no cast.
            if (velocity := state.get(param, {}).pop("momentum_buffer", None)) is not None:
                state[param]["momentum_buffer"] = new_velocity(param, velocity)
    filled: set[Tensor] = set()
    for group, live in zip(groups, live_groups, strict=True):
        # A captured graph reads this very tensor. Groups can share it only while they agree.
        if isinstance(lr := live["lr"], Tensor):
            loaded = torch.full_like(lr, float(group["lr"]))
            group["lr"] = loaded if lr in filled and lr != loaded else lr.copy_(loaded)
            filled.add(lr)
