"""A tiny problem, and what training on it must give according to the oracle."""

import numpy as np
import torch
from oracle import Oracle, h
from torch import nn

from nlgrad.torch import NLSGD

LR, MOMENTUM, DECAY = 0.02, 0.9, 0.1


def build_model(dtype=torch.float32):
    """Over two ranks, the first layer's shards are uneven and one of the last layer's is empty."""
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(5, 7), nn.Tanh(), nn.Linear(7, 1)).to(dtype)


def batch(step, rank=0):
    """Four rows of five inputs and a target."""
    return torch.randn(4, 6, generator=torch.Generator().manual_seed(1000 * rank + step))


def loss_of(model, rows):
    outputs = model(rows[:, :5].to(next(model.parameters()).dtype))
    return (outputs.float() - rows[:, 5:]).square().mean()


def build_optimizer(params, pivot, lr=LR, momentum=MOMENTUM):
    """The automatic pivot comes by way of from_sgd. Either way the decoupled decay is DECAY."""
    if pivot == "auto":
        sgd = torch.optim.SGD(params, lr, momentum, weight_decay=DECAY * (1 - momentum))
        return NLSGD.from_sgd(sgd, backend="fused")
    return NLSGD(params, lr, momentum, weight_decay=DECAY, pivot=pivot, backend="fused")


def as_array(tensor):
    """A float64 copy of the whole tensor, however it is sharded."""
    whole = tensor.full_tensor() if hasattr(tensor, "full_tensor") else tensor
    return whole.detach().cpu().double().numpy().copy()


def weights_of(model):
    return [as_array(param) for param in model.parameters()]


def distance(arrays, others):
    return np.max([np.abs(a - b).max() for a, b in zip(arrays, others, strict=True)])


class ModelOracle:
    """The oracle for all of a model's tensors, with the automatic pivot at nu = 0.5."""

    def __init__(self, weights, pivot):
        self._oracles = list(map(Oracle, weights))
        self._is_automatic, self._steps = pivot == "auto", 0
        self.pivot = None if self._is_automatic else pivot

    @property
    def weights(self):
        return [oracle.weight for oracle in self._oracles]

    def step(self, grads, lr=LR, momentum=MOMENTUM, decays=None, nu=0.5):
        self._steps += 1
        if self._is_automatic and self._steps in [2**power for power in range(9)]:
            kernels = np.concatenate([grad.ravel() for grad in grads if grad.ndim >= 2])
            found = (np.linalg.norm(kernels) / np.linalg.norm(h(kernels, 0.5))) ** 2
            self.pivot = np.sqrt((self.pivot or found) * found)
        shared = {"lr": lr, "momentum": momentum, "nu": nu, "pivot": self.pivot}
        decays = decays or [DECAY] * len(grads)
        for oracle, grad, decay in zip(self._oracles, grads, decays, strict=True):
            oracle.step(grad, weight_decay=decay, **shared)


def train_by_oracle(batches, pivot, lrs=None, max_norm=np.inf, **settings):
    """Train the tiny model in one process, in float64 and with none of the package's code."""
    model = build_model(torch.float64)
    oracle = ModelOracle(weights_of(model), pivot)
    for rows, lr in zip(batches, lrs or [LR] * len(batches), strict=True):
        grads = [
            grad.numpy()
            for grad in torch.autograd.grad(loss_of(model, rows), [*model.parameters()])
        ]
        norm = np.sqrt(sum(np.square(grad).sum() for grad in grads))
        oracle.step([grad * min(1, max_norm / norm) for grad in grads], lr, **settings)
        for param, weight in zip(model.parameters(), oracle.weights, strict=True):
            param.data = torch.from_numpy(weight)
    return oracle
