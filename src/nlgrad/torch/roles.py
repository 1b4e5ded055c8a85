"""Catch the cases in which no tensor would get h, and training would quietly be linear."""

import warnings

from nlgrad._errors import SettingError
from nlgrad._rule import AUTO_PIVOT
from nlgrad.torch import sharding
from nlgrad.torch.settings import Group, gets_h


def check_roles(groups: list[Group]) -> None:
    """Raise if FSDP1 has hidden the kernels, and warn if there are none."""
    meant_for_h = [g for g in groups if g.get("nu") != 1 and g.get("nonlinear") is not False]
    for group in meant_for_h:
        if any(map(sharding.is_flattened, group["params"])) and (
            not group.get("nonlinear") or group.get("pivot") == AUTO_PIVOT
        ):
            raise SettingError(
                "FSDP1 has flattened these parameters, which hides the kernels and their gradient "
                "sizes. Use FSDP2 (torch.distributed.fsdp.fully_shard). Or, with use_orig_params="
                'True and a numeric pivot, mark every group "nonlinear": True or False, going by '
                "the shapes before wrapping."
            )
    if meant_for_h and not any(gets_h(g, at) for g in groups for at in range(len(g["params"]))):
        warnings.warn(
            "The optimizer has no tensor with two or more axes, so h has no effect and training is "
            'linear. To give other tensors h, put them in a group with "nonlinear": True.',
            stacklevel=2,
        )
