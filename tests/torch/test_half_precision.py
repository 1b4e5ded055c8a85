"""bfloat16 and float16 weights: float32 arithmetic, and rounding that loses nothing on average."""

import math

import numpy as np
import pytest
import torch
from oracle import Oracle, recorded_gradients

from nlgrad.torch import NLSGD, capture, rounding

pytestmark = pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=["bf16", "f16"])


def doubles(tensor):
    return tensor.detach().double().cpu().numpy()


def after_steps(backend, dtype, start, grad, steps, size=4096, **settings):
    param = backend.param(np.full((1, size), start), np.full((1, size), grad), dtype)
    optimizer = backend.optimizer([param], **settings)
    for _ in range(steps):
        optimizer.step()
    return param, optimizer


@pytest.mark.parametrize("lr", [1e-3, 1e-4])
def test_small_updates_add_up(backend, dtype, lr):
    param, optimizer = after_steps(backend, dtype, 1.0, 1.0, steps=100, lr=lr)
    assert doubles(param).mean() == pytest.approx(1 - 100 * lr, abs=3 * lr)
    assert not optimizer.state


@pytest.mark.parametrize("start", [1.0, -1.0, 0.0, 2.0**-14, -3 * 2.0**-24])
@pytest.mark.parametrize("share", [-0.3, 0.3])
def test_rounds_to_a_neighbour_in_proportion(backend, dtype, start, share):
    """Next to powers of two, where the grid changes, and among float16's subnormals."""
    if dtype == torch.bfloat16 and start == 0:
        start = 0.75
    here = torch.tensor(start, dtype=dtype)
    neighbour = torch.nextafter(here, torch.tensor(share * math.inf, dtype=dtype)).item()
    lr = abs(share * (neighbour - start))
    param, _ = after_steps(backend, dtype, start, -math.copysign(1, share), 1, lr=lr, nu=1)
    assert set(np.unique(doubles(param))) == {start, neighbour}
    assert (doubles(param) == neighbour).mean() == pytest.approx(0.3, abs=0.025)


def test_zero_update_leaves_every_value_as_it_is(backend, dtype):
    every = torch.arange(-(2**15), 2**15).short().view(dtype)[None]
    if (backend.name, backend.device, dtype) == ("triton", "cpu", torch.bfloat16):
        every[every.abs() < 2.0**-126] = 0  # the interpreter's own cast garbles these subnormals
    param = backend.param(every, torch.zeros_like(every), dtype)
    backend.optimizer([param], lr=1, momentum=0.9).step()
    torch.testing.assert_close(param.cpu(), every, rtol=0, atol=0, equal_nan=True)


def test_nu_is_not_rounded_to_half_precision(backend, dtype):
    grad = torch.tensor(1e-6, dtype=dtype).item()
    param, _ = after_steps(backend, dtype, 0.0, grad, steps=1, lr=1, nu=0.7)
    assert -doubles(param).mean() == pytest.approx(grad**0.7, rel=5e-4)


def test_heavy_momentum_does_not_stall(backend, dtype):
    # Rounded to nearest, 0.9998 times the velocity would be the velocity again.
    param, optimizer = after_steps(backend, dtype, 0.0, 1.0, 1, lr=1e-3, momentum=0.9998)
    param.grad.zero_()
    for _ in range(40):
        optimizer.step()
    velocity = optimizer.state[param]["momentum_buffer"]
    assert velocity.dtype == dtype
    assert doubles(velocity).mean() == pytest.approx(0.9998**40, abs=5e-4)


@pytest.mark.parametrize("nu", [0, 0.5, 0.7, 1])
def test_mean_of_copies_follows_the_oracle(backend, dtype, nu):
    settings = {"lr": 0.01, "momentum": 0.9, "nesterov": True, "weight_decay": 0.1, "nu": nu}
    param, expected = backend.param(np.ones((250, 8)), dtype=dtype), Oracle(np.ones((1, 8)))
    optimizer = backend.optimizer([param], **settings)
    for grad in recorded_gradients((1, 8), 30, seed=0):
        param.grad = backend.tensor(grad, dtype).repeat(250, 1)
        optimizer.step()
        expected.step(doubles(param.grad[:1]), **settings)
    np.testing.assert_allclose(
        doubles(param).mean(0), expected.weight[0], atol=torch.finfo(dtype).eps
    )


@pytest.mark.parametrize("size", [0, 1, 7, 64, 65, 1000])
def test_sizes(backend, dtype, size):
    storage = backend.tensor(np.zeros((1, size + 40)), dtype)
    param = torch.nn.Parameter(storage[:, 1 : size + 1])
    param.grad = torch.full_like(param, 4)
    backend.optimizer([param], lr=1, momentum=0.9).step()
    assert storage[0].tolist() == [0] + [-2] * size + [0] * 39


def test_nan_and_infinity(backend, dtype):
    param = backend.param(np.zeros((1, 39)), [[math.nan, math.inf, -math.inf] * 13], dtype)
    backend.optimizer([param], lr=1, nu=0.7, momentum=0.9).step()
    np.testing.assert_array_equal(doubles(param)[0], [math.nan, -math.inf, math.inf] * 13)


def test_noise_is_the_same_on_every_backend_and_ignores_the_global_seed(backend, dtype):
    results = []
    for seed, name in enumerate([backend.name, "reference"]):
        state = torch.manual_seed(seed).get_state()
        backend.name = name
        params = [backend.param(np.ones((3, 1111)), np.ones((3, 1111)), dtype) for _ in range(2)]
        optimizer = backend.optimizer(params, lr=2**-13, nu=1)
        for _ in range(3):
            optimizer.step()
        assert torch.equal(state, torch.get_rng_state())
        assert not torch.equal(*params)
        results.append(torch.cat(params))
    assert torch.equal(*results)


def test_dummy_step_at_lr_0_does_not_shift_the_noise(backend, dtype):
    straight, _ = after_steps(backend, dtype, 1.0, 1.0, steps=2, lr=1e-4)
    param, optimizer = after_steps(backend, dtype, 1.0, 1.0, steps=1, lr=1e-4)
    for lr in (0.0, 1e-4):
        optimizer.param_groups[0]["lr"] = lr
        optimizer.step()
    assert torch.equal(param, straight)


def test_float32_gradient_for_a_half_weight(dtype):
    param = torch.nn.Parameter(torch.zeros(1, 4096, dtype=dtype))
    param.grad_dtype = torch.float32
    param.grad = torch.full((1, 4096), 1e-10)  # this is 0 in float16
    NLSGD([param], lr=1).step()
    assert doubles(param).mean() == pytest.approx(-1e-5, rel=1e-3)


def test_sparse_gradient_moves_only_its_rows(dtype):
    table = torch.nn.Embedding.from_pretrained(torch.ones(3, 4096, dtype=dtype), False, sparse=True)
    optimizer = NLSGD(table.parameters(), lr=1e-4)
    table(torch.ones(4, dtype=torch.long)).sum().backward()
    for _ in range(50):
        optimizer.step()
    assert doubles(table.weight).mean(1) == pytest.approx([1, 0.99, 1], abs=4e-4)


def test_seed_offset_reaches_the_backends_that_can_be_captured(backend, dtype, monkeypatch):
    plain, _ = after_steps(backend, dtype, 1.0, 1.0, steps=1, lr=2e-4)
    monkeypatch.setattr(rounding, "seed_offset", lambda device: backend.tensor(7, torch.int32))
    shifted, _ = after_steps(backend, dtype, 1.0, 1.0, steps=1, lr=2e-4)
    assert torch.equal(plain, shifted) == (backend.name == "numba")


def test_seed_offset_moves_only_under_capture(dtype, monkeypatch):
    cpu, like = torch.device("cpu"), torch.zeros(64, dtype=dtype)
    eager = rounding.noise(like, seed=1)
    monkeypatch.setattr(capture, "is_capturing", lambda: True)
    assert len({rounding.seed_offset(cpu).item() for _ in range(100)}) == 100
    assert not torch.equal(rounding.noise(like, seed=1), eager)
    monkeypatch.undo()
    assert torch.equal(rounding.noise(like, seed=1), eager)
