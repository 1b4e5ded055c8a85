"""Choices of the function h, and a check of the properties that the paper asks of it."""

import math
from collections.abc import Callable
from numbers import Real

import torch
from torch import Tensor

from nlgrad._errors import SettingError
from nlgrad._rule import DEFAULT_NU, PAPER_PIVOT, checked_number
from nlgrad.torch import reference

Nonlinearity = Callable[[Tensor], Tensor]
"""An elementwise function of a real tensor."""


def signed_power(nu: float = DEFAULT_NU, pivot: float = PAPER_PIVOT) -> Nonlinearity:
    """The paper's h (equation 9), ``pivot * sign(g) * |g / pivot| ** nu``. ``nu=0`` is the sign.

    Its derivative at zero is taken to be 0, or 1 when nu is 1.

    >>> signed_power(0.5)(torch.tensor([4.0, 0.0, -9.0]))
    tensor([ 2.,  0., -3.])
    """
    nu, pivot = checked_number("nu", nu), _checked_size("pivot", pivot)

    def h(grad: Tensor) -> Tensor:
        if nu == 1 or not (grad.requires_grad and torch.is_grad_enabled()):
            return reference.h([grad], nu, pivot)[0]
        # Masking only the output would leave 0 * infinity in the derivative.
        is_zero = grad == 0
        return reference.h([grad.masked_fill(is_zero, 1)], nu, pivot)[0].masked_fill(is_zero, 0)

    return h


def clip(threshold: float) -> Nonlinearity:
    """Clip each element to ``[-threshold, threshold]`` (equation 8)."""
    threshold = _checked_size("threshold", threshold)
    return lambda grad: grad.clamp(-threshold, threshold)


def soft_clip(threshold: float) -> Nonlinearity:
    """A smooth clip, ``threshold * tanh(g / threshold)``."""
    threshold = _checked_size("threshold", threshold)
    return lambda grad: torch.tanh(grad / threshold) * threshold


def signed_log(scale: float) -> Nonlinearity:
    """``scale * sign(g) * log(1 + |g| / scale)``: linear well below the scale, and unbounded."""
    scale = _checked_size("scale", scale)

    def h(grad: Tensor) -> Tensor:
        # Unlike sign(), this is not 0 at 0, so the slope there comes out as 1.
        signed_scale = torch.full_like(grad, scale).copysign_(grad.detach())
        return torch.log1p(grad / signed_scale) * signed_scale

    return h


def _checked_size(name: str, value: float) -> float:
    if not isinstance(value, Real) or not 0 < value < math.inf:
        raise SettingError(
            f"{name} must be a finite number above 0, not {value!r}; try a typical gradient's size."
        )
    return float(value)


def check_nonlinearity(h: Nonlinearity) -> None:
    """Raise a ValueError that names each of the paper's three properties that h lacks.

    1. For x > 0 its slope is never negative, never rises, and falls somewhere.
    2. It keeps the sign of x.
    3. It is odd.

    h is sampled at 0, and at sizes from 1e-12 to 1e6 of either sign.

    >>> check_nonlinearity(torch.tanh)
    >>> check_nonlinearity(lambda g: 2 * g)
    Traceback (most recent call last):
    nlgrad._errors.SettingError: h fails property 1 (slope): it never falls, so h is linear...
    """
    x = torch.cat([torch.zeros(1).double(), torch.logspace(-12, 6, 361, dtype=torch.float64)])
    with torch.no_grad():
        right, left = h(x.clone()), h(-x)
    if not isinstance(right, Tensor) or right.shape != x.shape:
        raise SettingError("h must return a tensor with the shape of its argument.")
    right, left = right.double(), left.double()
    if at := _first(x, ~(right.isfinite() & left.isfinite())):
        raise SettingError(f"h must be finite, and is not at x = ±{at}.")

    # Allow for an h that works in float32, or that cancels against 1, as log(1 + x) does.
    error = 1e-6 * right.abs() + 1e-15
    slope, slack = right.diff() / x.diff(), (error[1:] + error[:-1]) / x.diff()
    bend, bend_slack = slope.diff(), slack[1:] + slack[:-1]
    faults = []
    if at := _first(x[1:], slope < -slack):
        faults.append(f"property 1 (slope): it is negative near x = {at}")
    elif at := _first(x[1:-1], bend > bend_slack):
        faults.append(f"property 1 (slope): it rises near x = {at}")
    elif not (bend < -bend_slack).any():
        faults.append("property 1 (slope): it never falls, so h is linear and only rescales lr")
    if at := _first(x, (right.sign() != x.sign()) | (left.sign() != -x.sign())):
        faults.append(f"property 2 (sign): h(x) does not have the sign of x at x = ±{at}")
    if at := _first(x, (right + left).abs() > error):
        faults.append(f"property 3 (odd): h(-x) is not -h(x) at x = {at}")
    if faults:
        raise SettingError(f"h fails {'; and '.join(faults)}.")


def _first(x: Tensor, where: Tensor) -> str | None:
    return f"{x[where][0].item():.3g}" if where.any() else None
