"""Saving, loading and copying."""

import copy
import io
import pickle

import numpy as np
import pytest
import torch
from oracle import recorded_gradients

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
    optimizer.load_state_dict(sgd.state_dict())
    optimizer.step()
    assert optimizer.param_groups[0]["nu"] == 0.25
    assert optimizer.state[param]["momentum_buffer"][0, 0] == pytest.approx(0.9 * 4 + 2**0.5)


def test_tensor_lr_stays_the_same_object():
    lr = torch.tensor(1.0)
    _, optimizer = stepped(lr=lr)
    optimizer.load_state_dict(stepped(lr=torch.tensor(0.25))[1].state_dict())
    assert optimizer.param_groups[0]["lr"] is lr
    assert lr == 0.25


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
