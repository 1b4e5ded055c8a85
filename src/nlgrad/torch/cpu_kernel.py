"""The step in Numba: one call for all tensors, and one pass over their memory."""

import ctypes
import math
import zlib
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numba import cfunc, njit, types
from numpy.polynomial.chebyshev import chebpts1

from nlgrad.torch import simd
from nlgrad.torch import table as columns
from nlgrad.torch.settings import Settings
from nlgrad.torch.simd import from_bits, full_like, load, pointer, prefetch, store, to_bits, where
from nlgrad.torch.table import RESCALE, SETTINGS_COLUMNS, TENSOR_COLUMNS, Launch, Table
from nlgrad.torch.threads import run_on_threads

DTYPES = {torch.float32: np.float32, torch.float64: np.float64}

_BLOCK = 32768  # elements that a thread takes at a time
_WIDE, _SINGLE = (0,) * 32, (0,)  # see simd.load
_PREFETCH_AHEAD = 256  # elements

# Each settings row is followed by two polynomials, highest power first: REST * m ** nu around
# m = 1.5, and 2 ** x for x within 0.5 of 0. These are their lengths in float32 and in float64.
_MANTISSA_TERMS = (6, 18)
_EXP2_TERMS = (6, 12)

# What the threads share, as one int64 array.
_NEXT_BLOCK, _BLOCK_COUNT, _OWNERS, _TENSORS, _SETTINGS, _SETTINGS_ROW_BYTES = range(6)

_inline = njit(forceinline=True, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)


@_inline
def _polynomial(x: Any, coefficients: Any, first: int, terms: int) -> Any:
    total = full_like(x, coefficients[first])
    for term in range(1, terms):
        total = total * x + coefficients[first + term]
    return total


@_inline
def _power(size: Any, settings: Any, real: Any) -> Any:
    """GAIN * size ** nu for finite sizes above 0, as `table.power_constants` lays it out."""
    info = np.finfo(real)
    digits, bias, is_double = info.nmant, info.maxexp - 1, int(info.bits == 64)
    # From here to twice this, a float's last bit is worth 1, so its low bits hold an integer.
    integers = full_like(size, 1.5 / info.eps)

    tiny = size < 2.0**-RESCALE
    bits = to_bits(where(tiny, size * 2.0**RESCALE, size))
    offset = where(tiny, integers + (bias + RESCALE), integers + bias)
    exponent = from_bits(bits >> digits | to_bits(integers)) - offset
    mantissa = from_bits(bits & ((1 << digits) - 1) | bias << digits)

    # Split the root's logarithm into a whole part, which becomes an exponent field, and the rest.
    origin = integers + (bias + settings[columns.SHIFT])
    whole = exponent * (settings[columns.NU] * real(0.5)) + origin
    fraction = exponent * settings[columns.HIGH] + (origin - whole)
    fraction = exponent * settings[columns.LOW] + fraction
    highest = integers + (2 * bias + 1)
    whole = where(whole > integers, whole, integers)
    whole = where(whole < highest, whole, highest)

    terms = _MANTISSA_TERMS[is_double]
    root = _polynomial(fraction, settings, SETTINGS_COLUMNS + terms, _EXP2_TERMS[is_double])
    root = root * from_bits(to_bits(whole) << digits)
    return _polynomial(mantissa - 1.5, settings, SETTINGS_COLUMNS, terms) * root * root


@_inline
def _h(grad: Any, nu: float, settings: Any, real: Any) -> Any:
    if nu == 1:
        return grad
    size = abs(grad)
    if nu == 0.5:
        return math.copysign(math.sqrt(size) * settings[columns.GAIN], grad)
    # Whatever a mask leaves out, be it zero, infinity or NaN, passes through unchanged.
    if nu == 0:
        return where(size > 0, math.copysign(settings[columns.GAIN], grad), grad)
    power = math.copysign(_power(size, settings, real), grad)
    return where((size > 0) & (size < math.inf), power, grad)


@_inline
def _step_lanes(tensor: Any, settings: Any, start: int, stop: int, width: Any, real: Any) -> None:
    """Algorithms 1-3 on a stretch of one tensor, whose length is a multiple of the width."""
    params = pointer(tensor[columns.PARAM], real)
    grads = pointer(tensor[columns.GRAD], real)
    velocities = pointer(tensor[columns.VELOCITY], real)
    lr, momentum = settings[columns.LR], settings[columns.MOMENTUM]
    has_velocity, nesterov = tensor[columns.VELOCITY] != 0, settings[columns.NESTEROV] != 0
    weight_decay = settings[columns.WEIGHT_DECAY]
    nu = settings[columns.NU] if tensor[columns.NONLINEAR] else real(1)

    for index in range(start, stop, len(width)):
        prefetch(grads, index + _PREFETCH_AHEAD, width)
        prefetch(params, index + _PREFETCH_AHEAD, width)
        update = _h(load(grads, index, width), nu, settings, real)
        if has_velocity:
            prefetch(velocities, index + _PREFETCH_AHEAD, width)
            velocity = load(velocities, index, width) * momentum + update
            # A dead unit's velocity would decay to a subnormal and stay one, which is slow.
            velocity = where(abs(velocity) < np.finfo(real).tiny, 0, velocity)
            store(velocities, index, velocity)
            update = velocity * momentum + update if nesterov else velocity
        param = load(params, index, width)
        if weight_decay:
            update = param * weight_decay + update
        store(params, index, param - update * lr)


@_inline
def _step_blocks(job: Any, real: Any) -> None:
    """Take blocks until none is left. Every thread runs this."""
    while True:
        block = simd.take_ticket(job)
        if block >= job[_BLOCK_COUNT]:
            return
        row = pointer(job[_OWNERS], np.int32)[block]
        tensor = pointer(job[_TENSORS] + row * TENSOR_COLUMNS * 8, np.int64)
        settings = pointer(job[_SETTINGS] + tensor[columns.GROUP] * job[_SETTINGS_ROW_BYTES], real)
        start = (block - tensor[columns.FIRST_BLOCK]) * _BLOCK
        stop = min(start + _BLOCK, tensor[columns.COUNT])
        tail = stop - stop % len(_WIDE)
        _step_lanes(tensor, settings, start, tail, _WIDE, real)
        _step_lanes(tensor, settings, tail, stop, _SINGLE, real)


@cache
def _compile(real: Any) -> Any:
    def step(job: Any) -> None:
        _step_blocks(job, real)

    # Numba's cache goes by name, and notices changes to this file only.
    sources = b"".join(Path(str(module.__file__)).read_bytes() for module in (simd, columns))
    step.__qualname__ = f"step_{real.__name__}_{zlib.crc32(sources):08x}"
    signature = types.void(types.CPointer(types.int64))
    try:
        return cfunc(signature, cache=True)(step)
    except (RuntimeError, OSError):  # no folder is writable, or the disk is full
        return cfunc(signature)(step)


def _interpolate(function: Callable[[Any], Any], terms: int) -> list[float]:
    """A polynomial that is close to the function within 0.5 of 0."""
    nodes = chebpts1(terms) / 2
    return list(np.linalg.solve(np.vander(nodes), function(nodes)))


@lru_cache(maxsize=1024)
def _polynomials(nu: float, rest: float, is_double: bool) -> tuple[float, ...]:
    mantissa = _interpolate(lambda x: rest * (1.5 + x) ** nu, _MANTISSA_TERMS[is_double])
    return *mantissa, *_interpolate(np.exp2, _EXP2_TERMS[is_double])


def bind(table: Table, dtype: torch.dtype, device: torch.device) -> Launch:
    """Prepare to step the table's tensors."""
    real = DTYPES[dtype]
    function = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(_compile(real).address)
    owners = columns.cut_into_blocks(table, _BLOCK)
    is_large = bool(table[:, columns.COUNT].sum() > 2 * _BLOCK)

    def launch(groups: Sequence[Settings]) -> None:
        rows = [columns.settings_row(group, float(group.lr)) for group in groups]
        is_double = real is np.float64
        settings = np.array(
            [row + _polynomials(row[columns.NU], row[columns.REST], is_double) for row in rows],
            real,
        )
        addresses = [array.ctypes.data for array in (owners, table, settings)]
        job = np.array([0, len(owners), *addresses, settings.strides[0]], np.int64)
        run_on_threads(function, job.ctypes.data, worthwhile=is_large)

    return launch
