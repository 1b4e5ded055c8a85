"""Run a compiled function on as many CPU threads as PyTorch is set to use.

The threads are PyTorch's own OpenMP team where possible. After a backward pass these are still
spinning, so they start at once, and a second pool would have to compete with them. Numba's pools
are avoided for their side effects: starting one can change PyTorch's thread count, and make Numba
kill any forked child that runs parallel code.
"""

import ctypes
import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import torch

_forked = False


def _after_fork() -> None:
    global _forked
    _forked = True
    _pool.cache_clear()


# This module is imported with the optimizer, not with the kernel, so that it sees every fork.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


@cache
def _openmp_parallel() -> Any:
    """The entry point of the OpenMP runtime that PyTorch links to. Windows does not expose it."""
    parallel = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)
    if parallel is not None:
        parallel.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint]
        parallel.restype = None
    return parallel


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="nlgrad")


def run_on_threads(function: Any, argument: Any, *, worthwhile: bool) -> None:
    """Call a ctypes ``void function(void *argument)`` once on each thread, and wait for all."""
    count = torch.get_num_threads() if worthwhile else 1
    if count == 1:
        function(argument)
    elif not _forked and (parallel := _openmp_parallel()):  # a child has lost the team
        parallel(function, argument, count, 0)
    else:
        others = [_pool().submit(function, argument) for _ in range(count - 1)]
        try:
            function(argument)
        finally:
            for other in others:
                other.result()
