"""Share a step's tensors out among the backends, and reuse that plan while it stays true."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from nlgrad._errors import SettingError
from nlgrad.torch import backends, memory, reference
from nlgrad.torch.settings import Group, gets_h, tensor_name
from nlgrad.torch.table import GRAD, MAX_NU, Launch, Table
from nlgrad.torch.work import State, Work, conform_velocities, gather

# The reference's temporaries are as large as its batch, in elements. Large batches save launches
# on an accelerator; on a CPU they would only fall out of the cache.
_CPU_BATCH, _ACCELERATOR_BATCH = 2**16, 2**24


class _KernelCall(NamedTuple):
    members: NDArray[np.intp]
    table: Table
    launch: Launch


class Plan:
    """Which backend takes each tensor of some work. It holds indices, and never a tensor."""

    def __init__(self, work: Work, backend: str) -> None:
        self._places = work.places()
        # A tensor that is listed twice is stepped once.
        first_listing = {
            id(param): index for index, param in reversed(list(enumerate(work.params)))
        }
        members = sorted(index for index in first_listing.values() if work.params[index].numel())
        self._shared = _sharing_memory(work, members)
        self.obstacles = {index: self._obstacle(work, index, backend) for index in members}
        self._by_reference = [index for index in members if self.obstacles[index]]
        if backend == "fused" and self._by_reference:
            group, position = self._places[self._by_reference[0]]
            raise SettingError(
                f'backend="fused" cannot step {tensor_name(work.groups, group, position)}: '
                f'{self.obstacles[self._by_reference[0]]}. Use backend="auto", which gives such '
                "tensors to the reference."
            )
        by_kind = defaultdict(list)
        for index in members:
            if not self.obstacles[index]:
                param = work.params[index]
                by_kind[backends.KERNEL_DTYPES[param.dtype], param.device].append(index)
        self._calls = [self._bind(work, indices, *kind) for kind, indices in by_kind.items()]

    def _gets_h(self, work: Work, index: int) -> bool:
        group, position = self._places[index]
        return gets_h(work.groups[group], position)

    def _obstacle(self, work: Work, index: int, backend: str) -> str | None:
        if backend == "reference":
            return "the reference was asked for"
        if index in self._shared:
            return "it shares memory with another tensor"
        if work.settings[self._places[index][0]].nu > MAX_NU and self._gets_h(work, index):
            return f"the kernels take nu up to {MAX_NU:g}"
        return backends.obstacle(work.params[index], work.grads[index], work.velocities[index])

    def _bind(
        self, work: Work, members: list[int], dtype: torch.dtype, device: torch.device
    ) -> _KernelCall:
        rows = []
        for index in members:
            param, velocity = work.params[index], work.velocities[index]
            velocity_address = 0 if velocity is None else velocity.data_ptr()
            count, group = param.nbytes // dtype.itemsize, self._places[index][0]
            nonlinear = self._gets_h(work, index)
            rows.append((param.data_ptr(), 0, velocity_address, count, group, nonlinear, 0))
        table = np.array(rows, np.int64)
        return _KernelCall(np.array(members), table, backends.binder(device)(table, dtype, device))

    def run(self, work: Work, grad_addresses: list[int]) -> None:
        """Step every tensor once."""
        addresses = np.array(grad_addresses, np.int64)
        for call in self._calls:
            call.table[:, GRAD] = addresses[call.members]
            call.launch(work.settings)
        for batch in self._reference_batches(work):
            settings = work.settings[self._places[batch[0]][0]]
            reference.step(
                [work.params[index] for index in batch],
                [work.grads[index] for index in batch],
                [v for index in batch if (v := work.velocities[index]) is not None],
                settings if self._gets_h(work, batch[0]) else settings._replace(nu=1.0),
            )

    def _reference_batches(self, work: Work) -> list[list[int]]:
        batches: list[list[int]] = []
        latest: dict[object, tuple[list[int], int]] = {}
        for index in self._by_reference:
            param = work.params[index]
            # In one foreach call on a GPU, tensors that share memory would race.
            if index in self._shared or work.grads[index].layout != torch.strided:
                batches.append([index])
                continue
            group = self._places[index][0]
            kind = (group, self._gets_h(work, index), type(param), param.dtype, param.device)
            batch, room = latest.get(kind, ([], 0))
            if param.numel() > room:
                batch, room = [], _CPU_BATCH if param.is_cpu else _ACCELERATOR_BATCH
                batches.append(batch)
            batch.append(index)
            latest[kind] = batch, room - param.numel()
        return batches


def _sharing_memory(work: Work, members: list[int]) -> set[int]:
    """The members whose weight or buffer meets another that this step writes."""
    written = [
        (index, tensor)
        for index in members
        for tensor in (work.params[index], work.velocities[index])
        if tensor is not None
    ]
    return {written[at][0] for at in memory.find_overlaps([tensor for _, tensor in written])}


class _Observation:
    """What a plan depends on, as it is now."""

    def __init__(self, work: Work, backend: str) -> None:
        self.tensors = work.grads + work.params + [v for v in work.velocities if v is not None]
        self.addresses = memory.addresses(self.tensors)
        self.grad_addresses = self.addresses[: len(work.grads)]  # these alone may change freely
        groups = [
            (group["nonlinear"], settings.momentum != 0, settings.nu > MAX_NU)
            for group, settings in zip(work.groups, work.settings, strict=True)
        ]
        self.facts = backend, groups, work.positions, self.addresses[len(work.grads) :]


class Stepper:
    """Takes steps. Before each it checks all that its plan assumed, and plans anew if need be."""

    _plan: Plan
    _layouts: memory.Layouts
    _facts: object = None  # no observation equals this, so the first step makes a plan

    def step(self, groups: list[Group], state: State, backend: str) -> None:
        """Update every tensor that has a gradient."""
        work = gather(groups, state)
        now = _Observation(work, backend)
        if now.facts != self._facts or not self._layouts.describe(now.tensors, now.addresses):
            conform_velocities(groups, state)
            work = gather(groups, state)
            now = _Observation(work, backend)
            layouts = memory.Layouts(now.tensors, now.addresses)
            self._plan, self._layouts, self._facts = Plan(work, backend), layouts, now.facts
        # Raw writes are hidden from autograd, which could then use a changed weight unawares.
        torch.autograd.graph.increment_version(work.params)
        self._plan.run(work, now.grad_addresses)
