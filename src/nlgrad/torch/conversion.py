"""Carry a torch.optim.SGD recipe over."""

import gc
from inspect import unwrap

from torch.optim import SGD, Optimizer

from nlgrad._errors import SettingError
from nlgrad._rule import decay_from_l2
from nlgrad.torch.settings import Group


def convert_group(group: Group) -> Group:
    """The NLSGD settings that match SGD's. Keys that SGD does not know are kept."""
    # Where an option of SGD's is in use it stays, for `check_group` to refuse.
    unused = [key for key in ("dampening", "maximize", "differentiable") if not group.get(key)]
    kept = {key: value for key, value in group.items() if key not in (*unused, "foreach", "fused")}
    decay = decay_from_l2(float(group["weight_decay"]), float(group["momentum"]))
    return {**kept, "weight_decay": decay, "decay_momentum": float(group["momentum"])}


def check_replaceable(optimizer: Optimizer) -> None:
    """Raise unless a new optimizer can take this one's place with nothing left behind."""
    if not isinstance(optimizer, SGD) or unwrap(type(optimizer).step) is not unwrap(SGD.step):
        raise TypeError(
            f"from_sgd needs a torch.optim.SGD, not {type(optimizer).__name__}. Convert before a "
            "framework wraps it; other optimizers' learning rates do not carry over."
        )
    if has_scheduler(optimizer):
        raise SettingError(
            "A scheduler is bound to this SGD optimizer, and would go on changing its lr instead "
            "of the new one's. Call from_sgd first, and build the scheduler on what it returns."
        )
    if optimizer._optimizer_step_pre_hooks or optimizer._optimizer_step_post_hooks:
        raise SettingError(
            "This SGD optimizer has step hooks, which the new one would not run. Call from_sgd "
            "first, and register the hooks on what it returns."
        )


def has_scheduler(optimizer: Optimizer) -> bool:
    """Whether a scheduler is bound to the optimizer. This may search all objects, so it is slow."""
    if hasattr(optimizer.step, "_wrapped_by_lr_sched"):
        return True
    # ReduceLROnPlateau and other libraries' schedulers leave no such mark.
    holders = gc.get_referrers(optimizer)
    attributes = [it for it in holders if type(it) is dict and it.get("optimizer") is optimizer]
    if attributes:
        holders += gc.get_referrers(*attributes)
    return any("Scheduler" in kind.__name__ for holder in holders for kind in type(holder).__mro__)
