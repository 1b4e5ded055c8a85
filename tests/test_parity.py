"""Every backend is fed the same recorded gradients, and held to the float64 oracle."""

import numpy as np
import pytest
import torch
from oracle import Oracle, recorded_gradients

STEPS = 100
MOMENTA = {
    "sgd": {},
    "mom": {"momentum": 0.9},
    "nag": {"momentum": 0.9, "nesterov": True},
}
each_dtype = pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=["f32", "f64"])


def worst_error(backend, dtype, shapes, schedule):
    """The largest gap to the oracle, as a share of the weights' scale."""
    rng = np.random.default_rng(0)
    starts = [rng.normal(size=shape).astype(np.float32) for shape in shapes]
    recorded = [recorded_gradients(shape, STEPS, seed) for seed, shape in enumerate(shapes)]
    params = [backend.param(start, dtype=dtype) for start in starts]
    oracles = [Oracle(start) for start in starts]
    optimizer = backend.optimizer(params, **schedule(0))
    for step in range(STEPS):
        optimizer.param_groups[0].update(schedule(step))
        for param, oracle, grads in zip(params, oracles, recorded, strict=True):
            param.grad = backend.tensor(grads[step], dtype)
            oracle.step(grads[step], **schedule(step))
        optimizer.step()
    return max(
        np.abs(param.numpy(force=True) - oracle.weight).max() / np.abs(oracle.weight).max()
        for param, oracle in zip(params, oracles, strict=True)
    )


def tolerance(dtype):
    return 1e-5 if dtype == torch.float32 else 1e-13


@each_dtype
@pytest.mark.parametrize("nu", [0, 0.4, 0.5, 0.7, 1, 1.2])
@pytest.mark.parametrize("weight_decay", [0, 0.1])
@pytest.mark.parametrize("momentum", MOMENTA)
def test_kernel_follows_the_oracle(backend, momentum, weight_decay, nu, dtype):
    settings = {"lr": 0.01, "nu": nu, "weight_decay": weight_decay, **MOMENTA[momentum]}
    assert worst_error(backend, dtype, [(13, 11)], lambda step: settings) < tolerance(dtype)


@each_dtype
@pytest.mark.parametrize("momentum", MOMENTA)
def test_whole_model_follows_the_oracle_while_every_setting_changes(backend, momentum, dtype):
    def schedule(step):
        settings = {
            "lr": 0.02 * (1 - step / STEPS),
            "nu": (0.5, 0.3, 0, 1, 1.5)[step % 5],
            "weight_decay": 0.1 * (step % 2),
            "pivot": 0.003 * (1 + step),
            **MOMENTA[momentum],
        }
        if "momentum" in settings:
            settings["momentum"] -= step / 1000
        return settings

    shapes = [(5, 3, 12, 13), (37,), ()]
    assert worst_error(backend, dtype, shapes, schedule) < tolerance(dtype)


@pytest.mark.parametrize("momentum", MOMENTA)
def test_nu_1_without_decay_is_stock_sgd(backend, momentum):
    ours, theirs = (backend.param(np.ones((9, 7))) for _ in range(2))
    optimizers = [
        backend.optimizer([ours], lr=0.1, nu=1, **MOMENTA[momentum]),
        torch.optim.SGD([theirs], lr=0.1, foreach=False, **MOMENTA[momentum]),
    ]
    for grad in recorded_gradients((9, 7), STEPS, seed=0):
        ours.grad, theirs.grad = backend.tensor(grad), backend.tensor(grad)
        for optimizer in optimizers:
            optimizer.step()
    torch.testing.assert_close(ours, theirs, rtol=1e-6, atol=1e-6)
