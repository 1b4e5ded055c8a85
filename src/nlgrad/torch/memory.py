"""Where tensors lie in memory, and whether a kernel may reach them by raw address."""

from collections.abc import Sequence
from contextlib import suppress
from operator import attrgetter
from typing import NamedTuple

import torch
from torch import Tensor

# A subclass can give its operations any meaning, and need not own the memory it describes.
PLAIN_TYPES = frozenset({Tensor, torch.nn.Parameter})
_COMPLEX = frozenset({torch.complex32, torch.complex64, torch.complex128})
_NO_MEMORY = torch.empty(0, device="meta")


class Layouts(NamedTuple):
    """All that a kernel assumes of some tensors, bar their addresses. One entry per tensor.

    It is read and compared at every step, and columns are about twice as quick as records.
    """

    dtypes: list[torch.dtype]
    devices: list[int]
    shapes: list[torch.Size]
    strides: list[tuple[int, ...]]
    negated: list[bool]
    conjugated: list[bool]


def locate(tensors: Sequence[Tensor | None]) -> tuple[list[int], Layouts]:
    """The tensors' addresses and layouts. The address is 0 where there is no plain memory."""
    plain: Sequence[Tensor] = tensors  # type: ignore[assignment]
    try:
        if not PLAIN_TYPES.issuperset(map(type, tensors)):
            raise TypeError
        addresses = list(map(Tensor.data_ptr, plain))
    except (TypeError, RuntimeError):
        plain = [_plain_or_placeholder(tensor) for tensor in tensors]
        addresses = list(map(Tensor.data_ptr, plain))
    dtypes = list(map(attrgetter("dtype"), plain))
    return addresses, Layouts(
        dtypes,
        list(map(Tensor.get_device, plain)),
        list(map(attrgetter("shape"), plain)),
        list(map(Tensor.stride, plain)),
        list(map(Tensor.is_neg, plain)),
        [] if _COMPLEX.isdisjoint(dtypes) else list(map(Tensor.is_conj, plain)),
    )


def _plain_or_placeholder(tensor: Tensor | None) -> Tensor:
    return tensor if tensor is not None and address(tensor) else _NO_MEMORY


def address(tensor: Tensor) -> int:
    """Where the tensor starts, or 0 if it is a subclass, sparse, empty or without storage."""
    if type(tensor) in PLAIN_TYPES:
        with suppress(RuntimeError):
            return tensor.data_ptr()
    return 0


def axis_strides(tensor: Tensor) -> list[tuple[int, int]]:
    """Each axis's stride and size. An axis of size 1 is left out: its stride means nothing."""
    return [axis for axis in zip(tensor.stride(), tensor.shape, strict=True) if axis[1] != 1]


def is_dense(tensor: Tensor) -> bool:
    """Whether the elements fill one stretch of memory, in any order, each in its own place."""
    expected = 1
    for stride, size in sorted(axis_strides(tensor)):
        if stride != expected:
            return False
        expected *= size
    return True


def find_overlaps(tensors: Sequence[Tensor]) -> set[int]:
    """The places in the list of those tensors whose stretch of memory meets another's."""
    spans = []
    for index, tensor in enumerate(tensors):
        if (start := address(tensor)) and tensor.numel():
            last = sum(stride * (size - 1) for stride, size in axis_strides(tensor))
            spans.append((start, start + (last + 1) * tensor.element_size(), index))
    overlapping: set[int] = set()
    furthest_end, furthest = 0, -1
    for start, end, index in sorted(spans):
        if start < furthest_end:
            overlapping.update((furthest, index))
        if end > furthest_end:
            furthest_end, furthest = end, index
    return overlapping
