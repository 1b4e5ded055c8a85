"""The step during backward."""

import gc
import weakref

import pytest
import torch
from torch.utils.checkpoint import checkpoint

from nlgrad.torch import NLSGD, apply_nonlinearity

RECIPE = {"lr": 0.05, "momentum": 0.9, "nesterov": True, "weight_decay": 0.1, "nu": 0.7}


def tied_model(dtype=torch.float32):
    torch.manual_seed(0)
    layers = [torch.nn.Linear(8, 8), torch.nn.Tanh(), torch.nn.Linear(8, 8), torch.nn.Linear(8, 8)]
    layers[3].weight = layers[0].weight
    return torch.nn.Sequential(*layers).to(dtype)


def loss_of(model):
    return model(torch.linspace(-1, 1, 32).view(4, 8).to(model[0].weight.dtype)).square().mean()


def train(model, optimizer, steps):
    scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.9)
    for _ in range(steps):
        optimizer.zero_grad()
        loss_of(model).backward()
        optimizer.step()
        scheduler.step()


def assert_same(first, second):
    torch.testing.assert_close(first.state_dict(), second.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_equals_the_ordinary_step(dtype):
    ordinary, early = tied_model(dtype), tied_model(dtype)

    def optimizer(model):
        first, *rest = model.parameters()
        return NLSGD([{"params": [first], "nu": 0.3}, {"params": rest}], **RECIPE)

    train(ordinary, optimizer(ordinary), 8)
    train(early, optimizer(early).step_in_backward(), 8)
    assert_same(ordinary, early)
    assert not torch.equal(early[0].weight, tied_model(dtype)[0].weight)


def test_works_without_calling_step():
    with_step, without = tied_model(torch.bfloat16), tied_model(torch.bfloat16)
    optimizers = [
        NLSGD(model.parameters(), **RECIPE, pivot="auto").step_in_backward()
        for model in (with_step, without)
    ]
    for _ in range(5):
        loss_of(with_step).backward()
        optimizers[0].step()
        loss_of(without).backward()
    assert_same(with_step, without)
    assert optimizers[0].state_dict()["param_groups"] == optimizers[1].state_dict()["param_groups"]


def test_gradients_are_freed_one_by_one():
    model, alive = tied_model(), []
    optimizer = NLSGD(model.parameters(), lr=0.1).step_in_backward()
    for param in model.parameters():
        param.register_hook(lambda _: alive.extend(p.grad is not None for p in model.parameters()))
    loss_of(model).backward()
    assert alive
    assert not any(alive)
    assert all(param.grad is None for param in model.parameters())
    assert not optimizer.state


def test_automatic_pivot_takes_effect_one_step_late():
    param = torch.nn.Parameter(torch.zeros(1, 1))
    optimizer = NLSGD.from_sgd(torch.optim.SGD([param], lr=1)).step_in_backward()
    for grad, expected in [(4, -4), (16, -4 - 8), (2, -12 - 4)]:  # pivots: none, 4, then 8
        (param.sum() * grad).backward()
        optimizer.step()
        assert param.item() == pytest.approx(expected)


def test_thawed_and_added_tensors_are_stepped():
    frozen = torch.nn.Parameter(torch.zeros(1, 1), requires_grad=False)
    added = torch.nn.Parameter(torch.zeros(1, 1))
    optimizer = NLSGD([frozen], lr=1).step_in_backward()
    assert not frozen.requires_grad
    optimizer.add_param_group({"params": [added]})
    (4 * (frozen.requires_grad_() + added)).sum().backward()
    assert (frozen.item(), added.item()) == (-2, -2)


def test_activation_checkpointing():
    ordinary, early = tied_model(), tied_model()
    train(ordinary, NLSGD(ordinary.parameters(), **RECIPE), 3)
    forward = early.forward
    early.forward = lambda inputs: checkpoint(forward, inputs, use_reentrant=False)
    train(early, NLSGD(early.parameters(), **RECIPE).step_in_backward(), 3)
    assert_same(ordinary, early)


def test_loading_a_checkpoint_keeps_it_on():
    model = tied_model()
    optimizer = NLSGD(model.parameters(), **RECIPE).step_in_backward()
    optimizer.load_state_dict(NLSGD(tied_model().parameters(), lr=0).state_dict())
    loss_of(model).backward()
    assert model[0].weight.grad is None
    assert_same(model, tied_model())


def test_turning_it_off():
    param = torch.nn.Parameter(torch.zeros(1, 1))
    optimizer = NLSGD([param], lr=1).step_in_backward().step_in_backward(False)
    (4 * param).sum().backward()
    assert param.item() == 0
    optimizer.step()
    assert param.item() == -2


def test_discarded_model_and_optimizer_are_freed():
    model = tied_model()
    optimizer = NLSGD(model.parameters(), **RECIPE).step_in_backward()
    train(model, optimizer, 1)
    survivors = [weakref.ref(optimizer), weakref.ref(model[0].weight)]
    del model, optimizer
    gc.collect()
    assert [survivor() for survivor in survivors] == [None, None]


def test_newer_optimizer_takes_the_tensors_over():
    param = torch.nn.Parameter(torch.zeros(1, 1))
    old = NLSGD([param], lr=100).step_in_backward()
    new = NLSGD([param], lr=1).step_in_backward()
    (4 * param).sum().backward()
    assert param.item() == -2
    assert [it.state_dict()["param_groups"][0]["steps_taken"] for it in (old, new)] == [0, 1]


def test_dropped_optimizer_stops_at_once_and_a_kept_one_is_reported():
    param = torch.nn.Parameter(torch.zeros(1, 1))
    old, new = NLSGD([param], lr=100).step_in_backward(), NLSGD([param], lr=1)
    with pytest.raises(RuntimeError, match="Another optimizer"):
        new.step()
    del old
    (4 * param).sum().backward()
    new.step()
    assert param.item() == -2


def test_another_h_is_refused_in_either_order():
    model = tied_model()
    with pytest.raises(RuntimeError, match="apply_nonlinearity"):
        apply_nonlinearity(NLSGD(model.parameters(), lr=1), torch.tanh).step_in_backward()
    optimizer = NLSGD(model.parameters(), lr=1).step_in_backward()
    apply_nonlinearity(optimizer, torch.tanh)
    with pytest.raises(RuntimeError, match="apply_nonlinearity"):
        loss_of(model).backward()
    assert_same(model, tied_model())


def test_refusals():
    model = tied_model()
    optimizer = NLSGD(model.parameters(), lr=0.01).step_in_backward()
    loss_of(model).backward()
    loss_of(model).backward()
    with pytest.raises(RuntimeError, match="gradient accumulation: 2 backward passes"):
        optimizer.step()
    scaler = torch.amp.GradScaler("cpu", init_scale=1)
    scaler.scale(loss_of(model)).backward()
    with pytest.raises(RuntimeError, match="GradScaler"):
        scaler.step(optimizer)
    with (
        pytest.raises(RuntimeError, match="create_graph"),
        pytest.warns(UserWarning, match="cycle"),
    ):
        loss_of(model).backward(create_graph=True)
    with pytest.raises(RuntimeError, match="set by hand"):
        optimizer.step()
