"""Batches, cut on the device from images that stay there as bytes."""

from collections.abc import Iterator

import torch

from nlgrad.paper.datasets import Examples

Batch = tuple[torch.Tensor, torch.Tensor]


class Batches:
    """One split in whole batches. As in DeepOBS, an incomplete last batch is dropped."""

    def __init__(self, examples: Examples, batch_size: int, device: str) -> None:
        self._images = torch.tensor(examples.images, device=device)
        self._labels = torch.tensor(examples.labels, dtype=torch.int64, device=device)
        self._batch_size = batch_size

    def __len__(self) -> int:
        return len(self._labels) // self._batch_size

    def in_file_order(self) -> Iterator[Batch]:
        """Yield the batches unshuffled."""
        return self._cut(torch.arange(len(self._labels)))

    def shuffled(self, generator: torch.Generator) -> Iterator[Batch]:
        """Yield the batches of a new shuffle, drawn on the CPU so that all devices agree."""
        return self._cut(torch.randperm(len(self._labels), generator=generator))

    def _cut(self, order: torch.Tensor) -> Iterator[Batch]:
        whole_batches = order[: len(self) * self._batch_size].view(-1, self._batch_size)
        for indices in whole_batches.to(self._images.device):
            # The permutation gives PyTorch's order of axes and leaves the memory channels-last.
            images = self._images.index_select(0, indices).permute(0, 3, 1, 2)
            yield images / 255, self._labels.index_select(0, indices)
