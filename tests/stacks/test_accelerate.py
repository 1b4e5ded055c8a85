"""Accelerate: what prepare() does to an optimizer, closures, and skipped steps."""

import pytest
import torch
from accelerate import Accelerator
from stacks.support import (
    LR,
    batch,
    build_model,
    build_optimizer,
    distance,
    loss_of,
    train_by_oracle,
    weights_of,
)

from nlgrad.torch import NLSGD, apply_nonlinearity, signed_power

pytestmark = pytest.mark.usefixtures("isolated_trainer")

BATCHES = [batch(step) for step in range(10)]


def train(model, optimizer, batches):
    for rows in batches:
        loss_of(model, rows).backward()
        optimizer.step()
        optimizer.zero_grad()


def with_h(kind, params):
    if kind == "NLSGD":
        return NLSGD(params, lr=1)
    sgd = torch.optim.SGD(params, lr=1)
    return apply_nonlinearity(sgd, signed_power(0.5))


@pytest.mark.parametrize("steps_before", [0, 3])
def test_prepares_reload_keeps_the_pivot_momentum_and_tensor_lr(steps_before):
    model, lr = build_model(), torch.tensor(LR)
    optimizer = build_optimizer(model.parameters(), "auto", lr)
    train(model, optimizer, BATCHES[:steps_before])
    model, optimizer = Accelerator(cpu=True).prepare(model, optimizer)
    train(model, optimizer, BATCHES[steps_before:])
    assert optimizer.param_groups[0]["lr"] is lr
    assert distance(weights_of(model), train_by_oracle(BATCHES, "auto").weights) < 1e-5


def test_roles_survive_a_swap_of_the_tensors():
    old, new = ([torch.nn.Parameter(torch.zeros(1, 1)) for _ in range(2)] for _ in range(2))
    optimizer = Accelerator(cpu=True).prepare(
        with_h("NLSGD", zip(["weight", "bias"], old, strict=True))
    )
    # This is how prepare() follows a model that it has moved or sharded.
    for params in old, new:
        optimizer._switch_parameters(dict(zip(old, params, strict=True)))
        (4 * sum(params)).backward()
        optimizer.step()
    assert [param.item() for param in old + new] == [-2, -4, -2, -4]


@pytest.mark.parametrize("kind", ["NLSGD", "SGD"])
def test_a_positional_closure_runs_before_h(kind):
    weight = torch.nn.Parameter(torch.zeros(1, 1))
    optimizer = Accelerator(cpu=True).prepare(with_h(kind, [weight]))
    optimizer.step(lambda: (4 * weight).backward())
    assert weight.item() == -2


def test_micro_batches_are_averaged_before_h():
    accelerator = Accelerator(cpu=True, gradient_accumulation_steps=2)
    weight = torch.nn.Parameter(torch.zeros(1, 1))
    optimizer = accelerator.prepare(with_h("NLSGD", [weight]))
    for grad in 9, -1:
        with accelerator.accumulate():
            accelerator.backward(grad * weight)
            optimizer.step()
            optimizer.zero_grad()
    assert weight.item() == -2


@pytest.mark.parametrize(("max_norm", "update"), [(None, 3), (4, 2)])
def test_an_overflow_is_noticed_and_holds_the_schedule(max_norm, update):
    accelerator = Accelerator(cpu=True, mixed_precision="fp16")
    # It makes a scaler for accelerators only.
    accelerator.scaler, accelerator.native_amp = torch.amp.GradScaler("cpu"), True
    weight = torch.nn.Parameter(torch.zeros(1, 1))
    optimizer = with_h("NLSGD", [weight])
    scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)
    optimizer, scheduler = accelerator.prepare(optimizer, scheduler)
    history = []
    for grad in 1e38, 9.0:
        accelerator.backward(grad * weight)
        if max_norm:
            accelerator.clip_grad_norm_([weight], max_norm)
        optimizer.step()
        scheduler.step()
        optimizer.zero_grad()
        history.append((optimizer.step_was_skipped, weight.item(), scheduler.get_last_lr()))
    assert history == [(True, 0, [1]), (False, pytest.approx(-update), [0.5])]


def test_resuming_is_bit_identical():
    def prepared():
        accelerator, model = Accelerator(cpu=True), build_model()
        return accelerator, *accelerator.prepare(model, build_optimizer(model.parameters(), "auto"))

    accelerator, whole, optimizer = prepared()
    train(whole, optimizer, BATCHES[:3])
    accelerator.save_state("state")
    train(whole, optimizer, BATCHES[3:])
    accelerator, resumed, optimizer = prepared()
    accelerator.load_state("state", load_kwargs={"weights_only": True})
    train(resumed, optimizer, BATCHES[3:])
    assert distance(weights_of(resumed), weights_of(whole)) == 0


def test_from_sgd_refuses_a_prepared_optimizer():
    sgd = Accelerator(cpu=True).prepare(torch.optim.SGD(build_model().parameters(), LR))
    with pytest.raises(TypeError, match="before a framework wraps it"):
        NLSGD.from_sgd(sgd)
