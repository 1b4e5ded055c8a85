"""The one place that decides whether a kernel may step a tensor."""

import warnings
from functools import cache
from importlib import import_module
from importlib.util import find_spec

import numpy as np
import torch
from torch import Tensor

from nlgrad.torch import (
    memory,
    threads,  # noqa: F401 (it has to be loaded before any fork)
)
from nlgrad.torch.settings import Settings
from nlgrad.torch.table import Bind

BACKENDS = ("auto", "fused", "reference")

# For each kind of device, the kernel's module and the compiler that it needs.
KERNELS = {
    "cpu": ("nlgrad.torch.cpu_kernel", "numba"),
    "cuda": ("nlgrad.torch.gpu_kernel", "triton"),
}

# The dtypes that the kernels take, and what they see them as.
KERNEL_DTYPES = {
    torch.float32: torch.float32,
    torch.float64: torch.float64,
    torch.complex64: torch.float32,
    torch.complex128: torch.float64,
}


def binder(device: torch.device) -> Bind:
    """The kernel for this device. Its compiler is imported only now."""
    bind: Bind = import_module(KERNELS[device.type][0]).Kernel
    return bind


def obstacle(param: Tensor, grad: Tensor, velocity: Tensor | None) -> str | None:
    """Why no kernel can step this tensor, or None if one can."""
    for role, tensor in (("weight", param), ("gradient", grad), ("momentum buffer", velocity)):
        if tensor is None:
            continue
        if type(tensor) not in memory.PLAIN_TYPES:
            return f"its {role} is a {type(tensor).__name__}"
        if tensor.layout != torch.strided:
            return f"its {role} is sparse"
        if not memory.address(tensor):
            return f"its {role} has no memory of its own"
        if tensor.is_neg() or tensor.is_conj():
            return f"its {role} is a lazily negated or conjugated view"
        if (tensor.dtype, tensor.device) != (param.dtype, param.device):
            return f"its {role} has another dtype or device than the weight"
        if memory.axis_strides(tensor) != memory.axis_strides(param):
            return f"its {role} has another shape or memory order than the weight"
    if not memory.is_dense(param):
        return "its weight has gaps or repeats in memory"
    if param.device.type not in KERNELS:
        return f"there is no kernel for {param.device.type} devices"
    if param.dtype not in KERNEL_DTYPES:
        return f"there is no kernel for {param.dtype}"
    return _kernel_fault(KERNELS[param.device.type], param.device, KERNEL_DTYPES[param.dtype])


@cache
def _kernel_fault(kernel: tuple[str, str], device: torch.device, dtype: torch.dtype) -> str | None:
    """Try the kernel on scratch memory before it touches a weight.

    Triton can be installed and still not work: it needs a C compiler and a GPU that it supports.
    """
    compiler = kernel[1]
    try:
        if not find_spec(compiler):
            raise ModuleNotFoundError(f"run: pip install {compiler}")
        param, grad = torch.tensor([1.0, 4.0], dtype=dtype, device=device)
        table = np.array([[param.data_ptr(), grad.data_ptr(), 0, 1, 0, 1, 0]], np.int64)
        binder(device)(table, dtype, device)([Settings(0.25, 0.0, False, 0.0, 0.5, 1.0)])
        if abs(param.item() - 0.5) > 1e-5:
            raise ArithmeticError(f"a trial step gave {param.item()}, not 0.5")
    except Exception as error:
        fault = f"the {compiler} kernel does not work here ({type(error).__name__}: {error})"
        warnings.warn(f"NLSGD is slower than it could be: {fault}.", stacklevel=2)
        return fault
    return None
