"""Four small models with their data and SGD recipes. Each trains in seconds on one core.

    task = TASKS["transformer"]
    data, model = task.load(data_dir), task.build(seed=0)
    for step, loss in train(task, model, task.sgd(model, lr=0.5), data, seed=0):
        ...
    score = evaluate(model, data.valid)

The data folder holds ``cifar-10-batches-bin/`` and ``tolstoi/input.txt``.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

STEPS = 1200
MOMENTUM = 0.9
EVALUATION_BATCH = 128
CLASSES = 10
CHARACTERS = 83
CONTEXT = 32

Batch = tuple[Tensor, Tensor]  # inputs and targets


class Data(NamedTuple):
    """``draw(batch_size, generator)`` gives a random training batch. The rest is held out."""

    draw: Callable[[int, torch.Generator], Batch]
    valid: Batch
    test: Batch


class Score(NamedTuple):
    """Mean cross-entropy in nats, and the share of targets predicted."""

    loss: float
    accuracy: float


@cache
def load_cifar10(data_dir: Path) -> Data:
    """Hold out a tenth of the training images for validation, and flip the others at random."""

    def read(pattern: str) -> Batch:
        paths = sorted(Path(data_dir, "cifar-10-batches-bin").glob(pattern))
        if not paths:
            raise FileNotFoundError(f"{data_dir} has no cifar-10-batches-bin/{pattern}")
        content = np.concatenate([np.fromfile(path, np.uint8) for path in paths])
        records = torch.from_numpy(content).view(-1, 1 + 3 * 32 * 32)
        return records[:, 1:].unflatten(1, (3, 32, 32)), records[:, 0].long()

    def normalised(images: Tensor, labels: Tensor) -> Batch:
        pixels = images.contiguous(memory_format=torch.channels_last).float()
        return pixels.sub_(120).div_(64), labels  # about the mean and deviation of all pixels

    images, labels = read("data_batch_*.bin")
    held_out = len(labels) // 10

    def draw(batch_size: int, generator: torch.Generator) -> Batch:
        chosen = torch.randint(held_out, len(labels), (batch_size,), generator=generator)
        batch = images[chosen]
        batch[::2] = batch[::2].flip(-1)
        return normalised(batch, labels[chosen])

    valid = normalised(images[:held_out], labels[:held_out])
    return Data(draw, valid, normalised(*read("test_batch.bin")))


@cache
def load_tolstoi(data_dir: Path) -> Data:
    """Train on the first 80% of the text. Validation and test sample a tenth of it each."""
    # Text mode would translate the line ends, and lose one of the characters.
    text = Path(data_dir, "tolstoi", "input.txt").read_bytes().decode("utf-8")
    _, numbers = np.unique(np.frombuffer(text.encode("utf-32-le"), np.uint32), return_inverse=True)
    parts = torch.from_numpy(numbers).tensor_split([len(text) * 8 // 10, len(text) * 9 // 10])
    training, valid, test = (part.unfold(0, CONTEXT + 1, 1) for part in parts)

    def shifted(windows: Tensor) -> Batch:
        return windows[:, :-1], windows[:, 1:]

    def draw(batch_size: int, generator: torch.Generator) -> Batch:
        return shifted(training[torch.randint(len(training), (batch_size,), generator=generator)])

    stride = 5 * CONTEXT  # scoring all of the text would take a good part of a run's time
    return Data(draw, shifted(valid[::stride]), shifted(test[::stride]))


def plain_cnn() -> nn.Module:
    """Three convolutions and two dense layers, with no normalisation."""
    layers = []
    for inputs, outputs in ((3, 16), (16, 32), (32, 64)):
        layers += [nn.Conv2d(inputs, outputs, 3, padding=1), nn.MaxPool2d(2), nn.ReLU()]
    layers += [nn.Flatten(), nn.Linear(64 * 4 * 4, 64), nn.ReLU(), nn.Linear(64, CLASSES)]
    return nn.Sequential(*layers).to(memory_format=torch.channels_last)


def _normalised_conv(inputs: int, outputs: int, size: int, stride: int) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, size, stride, padding=size // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs))


class _ResidualBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.first = _normalised_conv(inputs, outputs, 3, stride)
        self.second = _normalised_conv(outputs, outputs, 3, 1)
        self.skip = nn.Identity() if stride == 1 else _normalised_conv(inputs, outputs, 1, stride)

    def forward(self, features: Tensor) -> Tensor:
        return F.relu(self.second(F.relu(self.first(features))) + self.skip(features))


def resnet() -> nn.Module:
    """ResNet-8 with batch norm. Its first layer has stride 2, which quarters the cost."""
    return nn.Sequential(
        _normalised_conv(3, 16, 3, 2),
        nn.ReLU(),
        _ResidualBlock(16, 16),
        _ResidualBlock(16, 32),
        _ResidualBlock(32, 64),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(64, CLASSES),
    ).to(memory_format=torch.channels_last)


class CharLstm(nn.Module):
    """One LSTM layer, which starts each window from a zero state."""

    def __init__(self, width: int = 128) -> None:
        super().__init__()
        self.embedding = nn.Embedding(CHARACTERS, 32)
        self.lstm = nn.LSTM(32, width, batch_first=True)
        self.head = nn.Linear(width, CHARACTERS)

    def forward(self, characters: Tensor) -> Tensor:
        return self.head(self.lstm(self.embedding(characters))[0])


class CharTransformer(nn.Module):
    """A causal pre-norm transformer with learned positions."""

    def __init__(self, width: int = 64, depth: int = 2, heads: int = 4) -> None:
        super().__init__()
        self.embedding = nn.Embedding(CHARACTERS, width)
        self.positions = nn.Embedding(CONTEXT, width)
        for table in (self.embedding, self.positions):
            nn.init.normal_(table.weight, std=0.02)  # as in GPT-2
        self.blocks = nn.ModuleList(
            nn.TransformerEncoderLayer(
                width, heads, 4 * width, 0.0, "gelu", batch_first=True, norm_first=True
            )
            for _ in range(depth)
        )
        self.norm = nn.LayerNorm(width)
        self.head = nn.Linear(width, CHARACTERS)
        self.register_buffer("future", torch.ones(CONTEXT, CONTEXT, dtype=torch.bool).triu(1))

    def forward(self, characters: Tensor) -> Tensor:
        features = self.embedding(characters) + self.positions.weight
        for block in self.blocks:
            features = block(features, self.future, is_causal=True)
        return self.head(self.norm(features))


@dataclass(frozen=True)
class Task:
    """A model, its data, and all of an SGD recipe but the learning rate."""

    architecture: Callable[[], nn.Module]
    load: Callable[[Path], Data]
    batch_size: int
    weight_decay: float = 0.0
    clip_norm: float | None = None
    steps: int = STEPS
    warm_up_share: float = 0.05

    def build(self, seed: int) -> nn.Module:
        """Return a newly initialised model."""
        torch.manual_seed(seed)
        return self.architecture()

    def sgd(self, model: nn.Module, lr: float) -> torch.optim.SGD:
        """Return the recipe's optimizer, with no scheduler bound to it."""
        return torch.optim.SGD(model.parameters(), lr, MOMENTUM, weight_decay=self.weight_decay)

    def lr_factor(self, steps_done: int) -> float:
        """Linear warm-up, then a cosine down to zero."""
        warm_up = int(self.warm_up_share * self.steps)
        if steps_done < warm_up:
            return (steps_done + 1) / warm_up
        return (1 + math.cos(math.pi * (steps_done - warm_up) / (self.steps - warm_up))) / 2


TASKS = {
    "cnn": Task(plain_cnn, load_cifar10, batch_size=32, weight_decay=5e-4),
    "resnet": Task(resnet, load_cifar10, batch_size=32, weight_decay=5e-4),
    "lstm": Task(CharLstm, load_tolstoi, batch_size=16, clip_norm=1.0),
    "transformer": Task(
        CharTransformer, load_tolstoi, batch_size=16, weight_decay=1e-4, clip_norm=1.0
    ),
}


def _cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    return F.cross_entropy(logits.flatten(0, -2).float(), targets.flatten())


def train(
    task: Task, model: nn.Module, optimizer: torch.optim.Optimizer, data: Data, seed: int
) -> Iterator[tuple[int, float]]:
    """After each step, yield its number (from 1) and loss, with its gradients still in place."""
    generator = torch.Generator().manual_seed(seed)
    scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, task.lr_factor)
    for step in range(1, task.steps + 1):
        inputs, targets = data.draw(task.batch_size, generator)
        model.train()
        optimizer.zero_grad()
        loss = _cross_entropy(model(inputs), targets)
        loss.backward()
        if task.clip_norm is not None:
            nn.utils.clip_grad_norm_(model.parameters(), task.clip_norm)
        optimizer.step()
        scheduler.step()
        yield step, loss.item()


@torch.no_grad()
def evaluate(model: nn.Module, examples: Batch) -> Score:
    """Score a model on ``data.valid`` or ``data.test``."""
    inputs, targets = examples
    model.eval()
    logits = torch.cat([model(batch) for batch in inputs.split(EVALUATION_BATCH)])
    accuracy = (logits.argmax(-1) == targets).float().mean()
    return Score(_cross_entropy(logits, targets).item(), accuracy.item())
