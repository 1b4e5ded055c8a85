"""A parameter group's settings: checked when they arrive, and read afresh at every step."""

import math
from typing import Any, NamedTuple

from torch import Tensor

from nlgrad._errors import SettingError
from nlgrad._rule import check_nesterov, checked_number, is_kernel

Group = dict[str, Any]


class Settings(NamedTuple):
    """What one step does to the tensors of one group."""

    lr: float | Tensor  # a tensor only on an accelerator, where reading it would stall the host
    momentum: float
    nesterov: bool
    weight_decay: float
    nu: float
    pivot: float


def check_group(group: Group) -> None:
    """Raise on a bad setting, and turn NumPy scalars into floats that checkpoints can hold."""
    for name in ("lr", "momentum", "weight_decay", "nu", "pivot"):
        number = checked_number(name, group[name])
        # Schedulers fill a tensor lr in place, so it has to stay the same object.
        if not (name == "lr" and isinstance(group[name], Tensor)):
            group[name] = number
    if group["nesterov"] not in (True, False):
        raise SettingError(f"nesterov must be True or False, not {group['nesterov']!r}.")
    group["nesterov"] = bool(group["nesterov"])
    check_nesterov(group["nesterov"], group["momentum"])
    if not isinstance(group["nonlinear"], bool | None):
        raise SettingError(
            "A group's 'nonlinear' must be True (all its tensors get h), False (none do) or None "
            f"(its kernels do), not {group['nonlinear']!r}."
        )


def read_settings(group: Group) -> Settings:
    """The group's values now; schedulers may have changed any of them."""
    lr, nu, pivot = group["lr"], group["nu"], group["pivot"]
    if not (0 <= nu < math.inf and 0 < pivot < math.inf):
        check_group(group)
    return Settings(
        lr if isinstance(lr, Tensor) and not lr.is_cpu else float(lr),
        float(group["momentum"]),
        bool(group["nesterov"]),
        float(group["weight_decay"]),
        float(nu),
        float(pivot),
    )


def gets_h(group: Group, position: int) -> bool:
    """Whether the tensor at this place in the group is stepped through h."""
    if group["nonlinear"] is not None:
        return bool(group["nonlinear"])
    name = group["param_names"][position] if "param_names" in group else ""
    return is_kernel(group["params"][position].dim(), name)


def tensor_name(groups: list[Group], index: int, position: int) -> str:
    """The tensor's own name if the optimizer was given names, or else where to find it."""
    if "param_names" in groups[index]:
        return str(groups[index]["param_names"][position])
    return f"tensor {position} of group {index}"
