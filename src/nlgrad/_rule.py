"""The defaults and argument checks that every front end shares. Plain Python."""

import math
from typing import Any

from nlgrad._errors import SettingError

DEFAULT_NU = 0.5
PAPER_PIVOT = 1.0

_REMEDIES = {
    "lr": "with the paper's rule and momentum 0.9, start from 5.5e-4",
    "nu": "0.5 is the default, and 1 is plain SGD",
    "momentum": "0.9 is usual, and 0 turns it off",
    "weight_decay": "0 turns it off",
    "pivot": "1 is the paper's rule",
}


def checked_number(name: str, value: Any) -> float:
    """Return a setting as a plain float, which any checkpoint can hold, or raise."""
    try:
        number = math.nan if isinstance(value, str | bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    positive = name == "pivot"
    if not 0 <= number < math.inf or (positive and number == 0):
        bound = "above 0" if positive else "of 0 or more"
        raise SettingError(
            f"{name} must be a finite number {bound}, not {value!r}; {_REMEDIES[name]}."
        )
    return number


def check_nesterov(nesterov: bool, momentum: float) -> None:
    """Raise if Nesterov's form is asked for with no momentum to look ahead along."""
    if nesterov and momentum == 0:
        raise SettingError(
            "Nesterov needs momentum above 0; set momentum (0.9 is usual) or turn Nesterov off."
        )


def is_kernel(rank: int, name: str = "") -> bool:
    """Whether a tensor gets h: it has two or more axes, and is not named as a bias or norm scale.

    ``name`` is the tensor's dotted path in its model, where that is known.
    """
    owner, _, leaf = name.lower().rpartition(".")
    is_bias = "bias" in leaf.split("_")
    is_norm_scale = owner.rstrip("0123456789_").endswith("norm") and leaf in ("weight", "scale")
    return rank >= 2 and not is_bias and not is_norm_scale
