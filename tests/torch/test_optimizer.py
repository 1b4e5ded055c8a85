"""NLSGD as a torch.optim.Optimizer: arguments, groups, closures and schedulers."""

import math
import warnings

import numpy as np
import pytest
import torch
from oracle import Oracle
from torch.optim.lr_scheduler import OneCycleLR, StepLR

from nlgrad.torch import NLSGD, backends, work


def kernel():
    param = torch.nn.Parameter(torch.zeros(1, 1))
    param.grad = torch.full((1, 1), 4.0)
    return param


@pytest.mark.parametrize("name", ["lr", "momentum", "nu", "weight_decay", "pivot"])
@pytest.mark.parametrize("value", [-0.1, math.nan, math.inf, None, "0.1"])
def test_bad_number_is_named_with_a_remedy(name, value):
    message = rf"^{name} must be .*, not {value!r}; \w+"
    with pytest.raises(ValueError, match=message):
        NLSGD([kernel()], **{"lr": 0.1, name: value})
    with pytest.raises(ValueError, match=message):
        NLSGD([{"params": [kernel()], name: value}], lr=0.1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pivot": 0}, "pivot must be a finite number above 0"),
        ({"nesterov": True}, "Nesterov needs momentum"),
        ({"nesterov": "False", "momentum": 0.9}, "nesterov must be True or False"),
        ({"backend": "numba"}, "auto, fused, reference"),
        ({"lr": torch.ones(2)}, "lr must be a finite number"),
    ],
)
def test_other_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        NLSGD([kernel()], **{"lr": 0.1, **options})


def test_refused_group_is_not_added():
    optimizer = NLSGD([kernel()], lr=0.1)
    with pytest.raises(ValueError, match="'nonlinear' must be True"):
        optimizer.add_param_group({"params": [kernel()], "nonlinear": "yes"})
    assert len(optimizer.param_groups) == 1


@pytest.mark.parametrize(
    ("name", "value"),
    [("nu", -1), ("lr", math.nan), ("momentum", -3), ("weight_decay", math.inf), ("pivot", 0)],
)
def test_bad_value_set_later_is_refused_before_the_step(name, value):
    param = kernel()
    optimizer = NLSGD([param], lr=0.1)
    optimizer.param_groups[0][name] = value
    with pytest.raises(ValueError, match=f"{name} must be"):
        optimizer.step()
    assert param.item() == 0


@pytest.mark.parametrize("option", [{"maximize": True}, {"dampening": 0.1}, {"backend": "fused"}])
def test_group_option_that_would_be_ignored_is_refused(option):
    with pytest.raises(ValueError, match=f"cannot take {next(iter(option))}"):
        NLSGD([{"params": [kernel()], **option}], lr=0.1, momentum=0.9)


def test_buffer_set_to_none_starts_again_from_zero(backend):
    param = backend.param([[0.0]], [[1.0]])
    optimizer = backend.optimizer([param], lr=1, momentum=0.9)
    optimizer.step()
    optimizer.state[param]["momentum_buffer"] = None
    for _ in range(3):
        optimizer.step()
    assert param.item() == pytest.approx(-6.61)


def test_each_group_has_its_own_settings(backend):
    groups = [
        {},
        {"lr": 0.2, "nu": 0.7, "pivot": 0.1},
        {"momentum": 0.5, "nesterov": True},
        {"momentum": 0.0, "nu": 1, "weight_decay": 0.3},
    ]
    params = [backend.param([[1.0]], [[4.0]]) for _ in groups]
    given = [{"params": [param], **group} for param, group in zip(params, groups, strict=True)]
    optimizer = backend.optimizer(given[:-1], lr=0.1, momentum=0.9)
    optimizer.step()
    optimizer.add_param_group(given[-1])
    optimizer.step()
    for param, group, steps in zip(params, groups, [2, 2, 2, 1], strict=True):
        expected = Oracle([[1.0]])
        for _ in range(steps):
            expected.step([[4.0]], **{"lr": 0.1, "momentum": 0.9, **group})
        assert param.item() == pytest.approx(expected.weight.item(), abs=1e-6)


def test_group_overrides_which_tensors_get_h(backend):
    vector, matrix = backend.param([0.0], [4.0]), backend.param([[0.0]], [[4.0]])
    groups = [{"params": [vector], "nonlinear": True}, {"params": [matrix], "nonlinear": False}]
    backend.optimizer(groups, lr=1).step()
    assert (vector.item(), matrix.item()) == pytest.approx((-2, -4))


def test_named_bias_of_rank_3_stays_linear():
    attention = torch.nn.MultiheadAttention(2, 1, add_bias_kv=True)
    for param in attention.parameters():
        param.data.zero_()
        param.grad = torch.full_like(param, 4)
    NLSGD(attention.named_parameters(), lr=1).step()
    assert attention.bias_k.unique().tolist() == [-4]
    assert attention.in_proj_weight.unique().tolist() == [-2]


def test_warns_only_when_nu_has_no_effect_by_accident():
    bias = torch.nn.Parameter(torch.zeros(3))
    with pytest.warns(UserWarning, match="training is linear"):
        NLSGD([bias], lr=1).step()
    with warnings.catch_warnings(action="error"):
        NLSGD([bias], lr=1, nu=1).step()
        NLSGD([{"params": [bias]}, {"params": [kernel()]}], lr=1).step()


def test_closure_runs_first_with_gradients_enabled():
    param = torch.nn.Parameter(torch.ones(1, 1))

    def closure():
        loss = 4 * param.sum()
        loss.backward()
        return loss

    with torch.no_grad():
        loss = NLSGD([param], lr=0.1).step(closure)
    assert (loss.item(), param.item()) == pytest.approx((4, 0.8))


def test_one_cycle_turns_momentum_on(backend):
    param, expected = backend.param([[0.0]], [[4.0]]), Oracle([[0.0]])
    optimizer = backend.optimizer([param], lr=0.1)
    scheduler = OneCycleLR(optimizer, max_lr=1.0, total_steps=10)
    for _ in range(9):
        group = optimizer.param_groups[0]
        assert group["momentum"] >= 0.85
        expected.step([[4.0]], lr=group["lr"], momentum=group["momentum"])
        optimizer.step()
        scheduler.step()
    assert param.item() == pytest.approx(expected.weight.item(), rel=1e-5)


def test_tensor_lr_is_read_at_every_step(backend):
    param, lr = backend.param([[0.0]], [[4.0]]), backend.tensor(1.0)
    optimizer = backend.optimizer([param], lr=lr)
    scheduler = StepLR(optimizer, 1, gamma=0.5)
    for _ in range(2):
        optimizer.step()
        scheduler.step()
    lr.zero_()
    optimizer.step()
    assert param.item() == pytest.approx(-3)


def test_lr_that_stays_on_the_device(backend, monkeypatch):
    """A CPU tensor lr becomes a float, so this hands the backends a tensor as a GPU would."""
    param, lr = backend.param([[0.0]], [[4.0]]), backend.tensor([1.0])
    read = work.read_settings
    monkeypatch.setattr(work, "read_settings", lambda group: read(group)._replace(lr=lr))
    optimizer = backend.optimizer([param], lr=99)
    for value in (1.0, 0.25, 0.0):
        lr.fill_(value)
        optimizer.step()
    assert param.item() == pytest.approx(-2.5)


@pytest.mark.parametrize(("momentum", "buffers"), [(0, 0), (0.9, 1)])
def test_state_is_no_more_than_sgds(backend, momentum, buffers):
    param = backend.param(np.zeros((5, 3)), np.ones((5, 3)))
    optimizer = backend.optimizer([param], lr=0.1, momentum=momentum)
    optimizer.step()
    stored = [value for state in optimizer.state.values() for value in state.values()]
    assert [value.shape for value in stored] == [(5, 3)] * buffers


def test_first_step_in_inference_mode(backend):
    param = backend.param([[0.0]], [[4.0]])
    optimizer = backend.optimizer([param], lr=1, momentum=0.5)
    with torch.inference_mode():
        optimizer.step()
    optimizer.step()
    assert param.item() == pytest.approx(-5)


def test_device_without_a_kernel_gets_the_reference(monkeypatch):
    monkeypatch.delitem(backends.KERNELS, "cpu")
    param = kernel()
    with pytest.raises(ValueError, match="no kernel for cpu devices"):
        NLSGD([param], lr=1, backend="fused").step()
    NLSGD([param], lr=1).step()
    assert param.item() == -2


def test_missing_compiler_warns_and_gets_the_reference(monkeypatch):
    monkeypatch.setitem(backends.KERNELS, "cpu", ("nlgrad.torch.cpu_kernel", "absent_compiler"))
    param = kernel()
    with pytest.warns(UserWarning, match="pip install absent_compiler"):
        NLSGD([param], lr=1).step()
    assert param.item() == -2
