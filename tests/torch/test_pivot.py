"""pivot="auto", and carrying an SGD recipe over."""

import math

import numpy as np
import oracle
import pytest
import torch
from torch.optim import SGD, AdamW, lr_scheduler

from nlgrad.torch import NLSGD, pivot


def automatic(shape=(2, 2), **options):
    param = torch.nn.Parameter(torch.zeros(shape))
    return param, NLSGD([param], **{"lr": 0.1, "pivot": "auto", **options})


def feed(param, optimizer, sizes):
    """Gradients with all elements of one size, which is then the right pivot."""
    for size in sizes:
        param.grad = torch.full_like(param, size)
        optimizer.step()
    return optimizer.param_groups[0]["measured_pivot"]


@pytest.mark.parametrize("nu", [0, 0.25, 0.5, 0.9, 1.2])
def test_first_step_is_as_long_as_sgds_over_all_kernels(backend, nu):
    rng = np.random.default_rng(0)
    grads = [rng.normal(size=(30, 20)) * 1e-2, rng.normal(size=(5, 4, 3)), np.full(4, 100.0)]
    params = [backend.param(np.zeros(grad.shape), grad) for grad in grads]
    groups = [{"params": params[:1]}, {"params": params[1:]}]
    backend.optimizer(groups, lr=1, nu=nu, pivot="auto").step()

    flat = np.concatenate([grad.ravel() for grad in grads[:2]])
    expected = oracle.h(flat, nu)
    expected *= np.linalg.norm(flat) / np.linalg.norm(expected)
    moved = torch.cat([param.flatten() for param in params[:2]]).numpy(force=True)
    np.testing.assert_allclose(-moved, expected, rtol=1e-5)
    assert params[2].tolist() == [-100] * 4


def test_measured_nine_times_and_then_held(monkeypatch):
    measured, sums_of = [], pivot._sums_of
    param, optimizer = automatic()
    monkeypatch.setattr(pivot, "_sums_of", lambda *a: measured.append(step) or sums_of(*a))
    for step in range(1, 600):
        held = feed(param, optimizer, [0.01 if step <= 256 else 5.0])
    assert measured == [1, 2, 4, 8, 16, 32, 64, 128, 256]
    assert held == pytest.approx(0.01, rel=1e-5)


@pytest.mark.parametrize("large_steps", [1, 5, 20])
def test_large_first_gradients_are_forgotten(large_steps):
    held = feed(*automatic(), [0.1] * large_steps + [0.01] * (300 - large_steps))
    assert 0.0099 < held < 0.012


@pytest.mark.parametrize(("odd_size", "held"), [(1e4, 0.04), (1e-8, 0.0025)])
def test_one_odd_batch_at_the_last_measurement_does_limited_harm(odd_size, held):
    assert feed(*automatic(), [0.01] * 255 + [odd_size]) == pytest.approx(held, rel=1e-5)


@pytest.mark.parametrize("useless", [0.0, math.inf, math.nan])
def test_useless_first_gradients_are_not_counted(useless):
    param, optimizer = automatic()
    assert feed(param, optimizer, [useless] * 300) is None
    assert feed(param, optimizer, [0.01]) == pytest.approx(0.01, rel=1e-5)


def test_overflow_under_a_scaler_harms_neither_weights_nor_pivot():
    param, optimizer = automatic(momentum=0.9)
    scaler = torch.amp.GradScaler("cpu")
    for size in (math.inf, 0.01):
        optimizer.zero_grad()
        scaler.scale(param.sum() * size).backward()
        scaler.step(optimizer)
        scaler.update()
    assert optimizer.param_groups[0]["measured_pivot"] == pytest.approx(0.01, rel=1e-5)
    assert param[0, 0].item() == pytest.approx(-0.001, rel=1e-5)


@pytest.mark.parametrize("nu", [0, 0.5])
def test_lora_zero_matrix_does_not_dilute_the_pivot(nu):
    down, up = torch.nn.Parameter(torch.ones(1, 50)), torch.nn.Parameter(torch.zeros(50, 1))
    optimizer = NLSGD([down, up], lr=0.1, nu=nu, pivot="auto")
    (up @ down).mean().backward()
    optimizer.step()
    assert optimizer.param_groups[0]["measured_pivot"] == pytest.approx(1 / 50, rel=1e-5)
    assert (down == 1).all()


@pytest.mark.parametrize(
    ("dtype", "layout"),
    [
        (torch.float16, lambda grad: grad),
        (torch.bfloat16, lambda grad: grad.t()),
        (torch.float32, lambda grad: grad.to_sparse()),
        (torch.float32, lambda grad: grad[:1].expand(300, 300)),
        (torch.complex64, lambda grad: (grad * (1 + 1j)).conj()),
    ],
)
def test_every_kind_of_gradient_is_measured(dtype, layout):
    param = torch.nn.Parameter(torch.zeros(300, 300, dtype=dtype))
    param.grad = layout(torch.full_like(param, 2**-16))  # its square is 0 in float16
    optimizer = NLSGD([param], lr=1, pivot="auto")
    optimizer.step()
    assert optimizer.param_groups[0]["measured_pivot"] == pytest.approx(2**-16, rel=1e-5)


def test_group_added_later_measures_without_moving_a_held_pivot():
    param, optimizer = automatic()
    feed(param, optimizer, [0.01] * 256)
    late = torch.nn.Parameter(torch.zeros(2, 2))
    optimizer.add_param_group({"params": [late]})
    late.grad = torch.full_like(late, 0.04)
    feed(param, optimizer, [0.04])
    pivots = [group["measured_pivot"] for group in optimizer.param_groups]
    assert pivots == pytest.approx([0.01, 0.04], rel=1e-5)


@pytest.mark.parametrize("nu", [0.5, 0.7])
@pytest.mark.parametrize("name", ["reference", "fused"])
def test_scaling_gradients_up_and_lr_down_changes_nothing(name, nu):
    def trajectory(scale):
        params = [torch.nn.Parameter(torch.ones(shape)) for shape in [(20, 9), (9,)]]
        sgd = SGD(params, lr=0.01 / scale, momentum=0.9, nesterov=True)
        optimizer, points = NLSGD.from_sgd(sgd, nu, backend=name), []
        for grads in zip(
            *(oracle.recorded_gradients(p.shape, 300, 0) for p in params), strict=True
        ):
            for param, grad in zip(params, grads, strict=True):
                param.grad = torch.tensor(grad) * scale
            optimizer.step()
            points.append(torch.cat([param.detach().flatten() for param in params]))
        return torch.stack(points)

    plain = trajectory(1)
    assert (trajectory(1024) - plain).abs().max() < 1e-5 * plain.abs().max()


def test_from_sgd_converts_each_group_and_leaves_the_old_one_alone():
    model = torch.nn.Linear(2, 2)
    groups = [
        {"params": [("weight", model.weight)], "name": "body", "nesterov": True},
        {"params": [("bias", model.bias)], "lr": 0.5, "momentum": 0.5, "weight_decay": 0.1},
    ]
    sgd = SGD(groups, lr=0.1, momentum=0.9, weight_decay=5e-4, foreach=True)
    optimizer = NLSGD.from_sgd(sgd, nu=0.7)
    optimizer.add_param_group({"params": [("extra", torch.zeros(1))]})
    body, bias, extra = optimizer.param_groups
    assert [g["weight_decay"] for g in (body, bias, extra)] == pytest.approx([5e-3, 0.2, 5e-3])
    assert (body["name"], body["nesterov"], body["param_names"]) == ("body", True, ["weight"])
    assert (bias["lr"], bias["nu"], bias["pivot"], bias["nesterov"]) == (0.5, 0.7, "auto", False)
    assert "foreach" not in body
    assert sgd.param_groups[0]["weight_decay"] == 5e-4
    assert "nu" not in sgd.param_groups[0]


def test_converted_decay_shrinks_weights_as_fast_as_l2_did():
    params = [torch.nn.Parameter(torch.ones(1, 1)) for _ in range(2)]
    old, sgd = (SGD([param], lr=0.1, momentum=0.9, weight_decay=1e-3) for param in params)
    for param, optimizer in zip(params, [NLSGD.from_sgd(old), sgd], strict=True):
        param.grad = torch.zeros(1, 1)
        for _ in range(500):
            optimizer.step()
    assert params[1].item() < 0.65
    assert params[0].item() == pytest.approx(params[1].item(), rel=0.01)


def test_converted_decay_follows_a_momentum_schedule():
    params = [torch.nn.Parameter(torch.ones(1, 1)) for _ in range(2)]
    old, sgd = (SGD([param], lr=0.1, weight_decay=2e-3) for param in params)
    for param, optimizer in zip(params, [NLSGD.from_sgd(old), sgd], strict=True):
        scheduler = lr_scheduler.OneCycleLR(optimizer, 0.1, total_steps=1000)
        param.grad = torch.zeros(1, 1)
        for _ in range(999):
            optimizer.step()
            scheduler.step()
    assert params[1].item() < 0.5
    assert params[0].item() == pytest.approx(params[1].item(), rel=0.02)


def test_from_sgd_keeps_the_momentum_built_up_so_far():
    param = torch.nn.Parameter(torch.zeros(1, 1))
    param.grad = torch.full((1, 1), 4.0)
    sgd = SGD([param], lr=1, momentum=0.5)
    sgd.step()
    NLSGD.from_sgd(sgd).step()
    assert param.item() == pytest.approx(-10)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"momentum": 0.9, "dampening": 0.1}, "dampening=0.1; set it to 0"),
        ({"maximize": True}, "negate the loss"),
        ({"differentiable": True}, "differentiable"),
        ({"momentum": 1.0, "weight_decay": 0.1}, "momentum below 1"),
    ],
)
def test_from_sgd_refuses_options_that_it_cannot_carry(options, message):
    with pytest.raises(ValueError, match=message):
        NLSGD.from_sgd(SGD([{"params": [torch.zeros(1, 1)], **options}], lr=0.1))


@pytest.mark.parametrize("kind", [lr_scheduler.ConstantLR, lr_scheduler.ReduceLROnPlateau])
@pytest.mark.parametrize("inspected", [False, True])
def test_from_sgd_refuses_a_bound_scheduler(kind, inspected):
    scheduler = kind(SGD([torch.zeros(1, 1)], lr=0.1))
    if inspected:
        scheduler.state_dict()  # this changes how Python stores the attributes
    with pytest.raises(ValueError, match="Call from_sgd first"):
        NLSGD.from_sgd(scheduler.optimizer)


def test_from_sgd_refuses_hooks_and_other_optimizers():
    sgd = SGD([torch.zeros(1, 1)], lr=0.1)
    sgd.register_step_post_hook(print)
    with pytest.raises(ValueError, match="step hooks"):
        NLSGD.from_sgd(sgd)
    with pytest.raises(TypeError, match="not AdamW"):
        NLSGD.from_sgd(AdamW([torch.zeros(1, 1)]))


def test_from_sgd_refuses_a_subclass_with_its_own_rule():
    class Renamed(SGD):
        pass

    class Lars(SGD):
        def step(self): ...

    assert NLSGD.from_sgd(Renamed([torch.zeros(1, 1)], lr=0.5)).defaults["lr"] == 0.5
    with pytest.raises(TypeError, match="not Lars"):
        NLSGD.from_sgd(Lars([torch.zeros(1, 1)]))


def test_summary():
    model = torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.Linear(2, 2, bias=False))
    model[1].weight.data = torch.zeros(2, 4)[:, :2]
    optimizer = NLSGD.from_sgd(SGD(model.named_parameters(), lr=0.1, momentum=0.9))
    assert [(row.nu, row.pivot) for row in optimizer.summary()] == [
        (0.5, None),
        (1, None),
        (0.5, None),
    ]
    assert not optimizer.state
    feed(model[0].weight, optimizer, [0.01] * 256)
    assert str(optimizer.summary()).splitlines() == [
        "tensor    shape  h       pivot  backend",
        "0.weight  2 x 3  nu=0.5  0.01   fused (numba)",
        "0.bias    2      linear  -      fused (numba)",
        "1.weight  2 x 2  nu=0.5  0.01   reference      its weight has gaps or repeats in memory",
    ]
