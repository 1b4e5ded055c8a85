"""Saving, loading and copying."""

import copy
import io
import pickle

import numpy as np
import pytest
import torch
from oracle import recorded_gradients
from processes import run_python

from nlgrad.torch import NLSGD


def through_a_file(state):
    file = io.BytesIO()
    torch.save(state, file)
    file.seek(0)
    return torch.load(file, weights_only=True)


def stepped(shape=(2, 3), **options):
    param = torch.nn.Parameter(torch.zeros(shape))
    param.grad = torch.full(shape, 4.0)
    optimizer = NLSGD([param], **{"lr": 1, "momentum": 0.5, **options})
    optimizer.step()
    return param, optimizer


def test_resuming_is_bit_identical(backend):
    def train(param, optimizer, grads):
        for grad in grads:
            param.grad = backend.tensor(grad)
            optimizer.step()

    grads = recorded_gradients((7, 9), 6, seed=0)
    param = backend.param(np.ones((7, 9)))
    sampled = {"lr": np.float64(0.1), "nu": np.float32(0.7), "nesterov": np.True_}
    optimizer = backend.optimizer([param], momentum=0.9, pivot=0.01, **sampled)
    train(param, optimizer, grads[:3])
    twin = backend.param(param.detach())
    resumed = backend.optimizer([twin], lr=5)
    resumed.load_state_dict(through_a_file(optimizer.state_dict()))
    train(param, optimizer, grads[3:])
    train(twin, resumed, grads[3:])
    assert torch.equal(param, twin)


TRAIN_EVERY_DTYPE = """
import sys, torch
from nlgrad.torch import NLSGD

DTYPES = [torch.bfloat16, torch.float16, torch.float32, torch.float64, torch.complex64]

def train(start, stop, source, target):
    saved = {}
    for backend in ("fused", "reference"):
        params = [torch.ones(shape, dtype=d, requires_grad=True)
                  for d in DTYPES for shape in [(9, 11), (5,)]]
        sgd = torch.optim.SGD(params, lr=0.01, momentum=0.9, weight_decay=1e-3)
        optimizer = NLSGD.from_sgd(sgd, nu=0.7, backend=backend)
        if start:
            weights, state = torch.load(source, weights_only=True)[backend]
            torch._foreach_copy_([param.data for param in params], weights)
            optimizer.load_state_dict(state)
        for step in range(start, stop):
            generator = torch.Generator().manual_seed(step)
            for param in params:
                param.grad = torch.randn(param.shape, dtype=param.dtype, generator=generator)
            optimizer.step()
        saved[backend] = [param.data for param in params], optimizer.state_dict()
    torch.save(saved, target)

for span in sys.argv[2:]:
    start, stop = map(int, span.split(":"))
    train(start, stop, f"{sys.argv[1]}/0-{start}.pt", f"{sys.argv[1]}/{start}-{stop}.pt")
"""


def test_resuming_in_a_new_process_is_bit_identical_in_every_dtype(tmp_path):
    """One stop is while the pivot is being measured, and one after."""
    run_python(TRAIN_EVERY_DTYPE, tmp_path, "0:5", "0:260", "0:270")
    run_python(TRAIN_EVERY_DTYPE, tmp_path, "5:270", "260:270")
    straight, *resumed = (torch.load(tmp_path / f"{start}-270.pt") for start in (0, 5, 260))
    for run in resumed:
        for backend, (weights, state) in run.items():
            torch.testing.assert_close(weights, straight[backend][0], rtol=0, atol=0)
            assert state["param_groups"] == straight[backend][1]["param_groups"]


def test_first_released_format_opens_whole():
    group = {
        "lr": 1.0,
        "momentum": 0.5,
        "nu": 0.5,
        "nesterov": False,
        "weight_decay": 0.0,
        "pivot": "auto",
        "nonlinear": None,
        "steps_taken": 300,
        "pivot_steps": 300,
        "measured_pivot": 0.25,
        "decay_momentum": 0.5,
        "params": [0],
    }
    param, optimizer = stepped(nu=1)
    state = {0: {"momentum_buffer": torch.full((2, 3), 6.0)}}
    optimizer.load_state_dict({"state": state, "param_groups": [group]})
    assert optimizer.state_dict()["param_groups"] == [group]
    optimizer.step()
    assert (param == -4 - (3 + 1)).all()


def test_checkpoint_of_another_optimizer_is_refused():
    param, optimizer = stepped()
    with pytest.raises(ValueError, match="neither NLSGD's nor"):
        optimizer.load_state_dict(torch.optim.AdamW([param]).state_dict())


def test_checkpoint_of_any_backend_loads_on_a_cpu(backend):
    param = backend.param(np.zeros((2, 3)), np.full((2, 3), 4.0))
    source = backend.optimizer([param], lr=backend.tensor(1.0), momentum=0.5)
    source.step()
    on_cpu, target = stepped(lr=0)
    target.load_state_dict(through_a_file(source.state_dict()))
    target.step()
    torch.testing.assert_close(on_cpu, torch.full((2, 3), -3.0))


@pytest.mark.parametrize("scheduled", [{"lr": -1e-18}, {"momentum": 0.0}])
def test_whatever_a_schedule_left_in_a_group_loads(scheduled):
    (_, source), (_, target) = stepped(nesterov=True), stepped()
    source.param_groups[0].update(scheduled)
    source.step()
    target.load_state_dict(through_a_file(source.state_dict()))
    assert target.state_dict()["param_groups"] == source.state_dict()["param_groups"]


def test_loaded_buffers_are_not_shared_with_the_source():
    (param, source), (_, target) = stepped(), stepped()
    target.load_state_dict(source.state_dict())
    target.step()
    assert (source.state[param]["momentum_buffer"] == 2).all()


def test_checkpoint_of_another_model_is_refused_and_nothing_is_lost():
    param, optimizer = stepped()
    with pytest.raises(ValueError, match=r"shape \(3, 2\) does not fit .* \(2, 3\)"):
        optimizer.load_state_dict(stepped((3, 2), lr=9)[1].state_dict())
    optimizer.step()
    assert (param == -5).all()


def test_sgd_checkpoint_keeps_our_own_settings():
    param, optimizer = stepped(nu=0.25)
    sgd = torch.optim.SGD([param], lr=0.1, momentum=0.9)
    sgd.step()
    sgd.param_groups[0]["weight_decay"] = 0.01
    optimizer.load_state_dict(sgd.state_dict())
    optimizer.step()
    assert optimizer.param_groups[0]["nu"] == 0.25
    assert optimizer.param_groups[0]["weight_decay"] == pytest.approx(0.1)
    assert optimizer.state[param]["momentum_buffer"][0, 0] == pytest.approx(0.9 * 4 + 2**0.5)


def test_tensor_lr_stays_the_same_object():
    lr = torch.tensor(1.0)
    _, optimizer = stepped(lr=lr)
    optimizer.load_state_dict(stepped(lr=torch.tensor(0.25))[1].state_dict())
    assert optimizer.param_groups[0]["lr"] is lr
    assert lr == 0.25


def test_groups_that_shared_a_tensor_lr_get_their_own_values():
    def optimizer(*rates):
        groups = [{"params": [torch.zeros(1, 1)], "lr": lr} for lr in rates]
        return NLSGD(groups, lr=1)

    shared = torch.tensor(1.0)
    target = optimizer(shared, shared)
    target.load_state_dict(optimizer(0.5, 0.25).state_dict())
    assert [group["lr"].item() for group in target.param_groups] == [0.5, 0.25]


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda it: pickle.loads(pickle.dumps(it))])
def test_copy_steps_its_own_tensors(duplicate):
    param, optimizer = stepped(backend="fused")
    twin = duplicate(optimizer)
    (twin_param,) = twin.param_groups[0]["params"]
    twin_param.grad = param.grad
    twin.step()
    assert twin.backend == "fused"
    assert (twin_param == -5).all()
    assert (param == -2).all()


def test_zero_gradients_at_lr_0_create_state_and_change_nothing(backend):
    param = backend.param([[1.5, -2.0]], [[0.0, 0.0]])
    optimizer = backend.optimizer([param], lr=0, momentum=0.9, nu=0, weight_decay=0.5)
    optimizer.step()
    assert param.tolist() == [[1.5, -2.0]]
    assert optimizer.state[param]["momentum_buffer"].tolist() == [[0, 0]]
