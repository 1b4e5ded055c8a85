"""Summing a tied embedding's gradient in place changes memory use, and nothing else."""

import copy
import pickle

import pytest
import torch
from stacks.support import as_array, distance, weights_of
from torch import nn
from torch.utils.checkpoint import checkpoint

from nlgrad.torch import NLSGD, sum_tied_gradient_in_place

TOKENS = torch.tensor([[1, 3, 3, 0], [5, 1, 2, 0]])  # with repeats and padding


def build_tied(in_place):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Embedding(6, 4, padding_idx=0), nn.Tanh(), nn.Linear(4, 6)).double()
    model[2].weight = model[0].weight
    if in_place:
        sum_tied_gradient_in_place(model)
    return model


def grads_of(model):
    return [as_array(param.grad) for param in model.parameters()]


def loss_of(model, tokens=TOKENS):
    return model(tokens).logsumexp(-1).sum()


@pytest.mark.parametrize("lookups", [1, 2])
@pytest.mark.parametrize("passes", [1, 2])
def test_the_gradient_is_autograds_own(lookups, passes):
    grads = []
    for model in build_tied(False), build_tied(True):
        with torch.no_grad():
            model(TOKENS)
        for _ in range(passes):
            sum(loss_of(model, TOKENS[:, start:]) for start in range(lookups)).backward()
        grads.append(grads_of(model))
    assert distance(*grads) < 1e-12


def test_the_output_layers_gradient_is_not_copied():
    model, addresses = build_tied(True), []
    logits = model(TOKENS[0])
    transpose = logits.grad_fn.next_functions[-1][0]
    transpose.register_hook(lambda grads, _: addresses.append(grads[0].data_ptr()))
    logits.sum().backward()
    assert addresses == [model[0].weight.grad.data_ptr()]


def test_the_step_in_backward_sees_the_whole_gradient():
    plain, lean = build_tied(False), build_tied(True)
    for model in plain, lean:
        optimizer = NLSGD(model.parameters(), lr=0.1).step_in_backward(model is lean)
        for _ in range(3):
            loss_of(model).backward()
            optimizer.step()
            optimizer.zero_grad()
    assert distance(weights_of(plain), weights_of(lean)) < 1e-9


def with_an_adapter(model):
    """Autograd gives one tensor to both addends here, so it must not be added to."""
    model.adapter = nn.Parameter(torch.full_like(model[0].weight, 0.1))
    hidden = model[0](TOKENS)
    logits = nn.functional.linear(hidden, model[0].weight + model.adapter)
    return (logits + model[2](hidden)).logsumexp(-1).sum()


def after_a_failed_pass(model):
    def fail(grad):
        raise MemoryError

    hidden = model[0](TOKENS)
    hidden.register_hook(fail)
    with pytest.raises(MemoryError) as failure:
        model[2](hidden + model[0](TOKENS)).sum().backward()
    model.zero_grad()
    model.failure = failure  # whatever the traceback holds stays alive
    return model[0](TOKENS).square().sum()


def under_autocast(model):
    with torch.autocast("cpu"):
        return loss_of(model.float()) + loss_of(model)


def with_a_checkpointed_head(model):
    return checkpoint(model[2], model[0](TOKENS), use_reentrant=True).logsumexp(-1).sum()


@pytest.mark.parametrize(
    "loss",
    [
        lambda model: model[0](TOKENS).square().sum(),
        lambda model: loss_of(model) + model[0].weight.square().sum(),
        lambda model: model[0].weight.square().sum() + loss_of(model),
        with_an_adapter,
        after_a_failed_pass,
        under_autocast,
        with_a_checkpointed_head,
    ],
)
def test_other_uses_of_the_weight(loss):
    grads = []
    for model in build_tied(False), build_tied(True):
        loss(model).backward()
        grads.append([p.grad.to_dense() for p in model.parameters() if p.grad is not None])
    torch.testing.assert_close(*grads)


def test_a_model_without_a_tie_is_refused():
    with pytest.raises(ValueError, match="Pass the whole model"):
        sum_tied_gradient_in_place(build_tied(False)[0])


def called_again(model):
    sum_tied_gradient_in_place(model)
    return model


def with_a_hook(model):
    model[0].weight.register_hook(lambda grad: grad.clamp(-0.1, 0.1))
    return model


def compiled(model):
    torch.compiler.reset()
    return torch.compile(model, backend="aot_eager")


def pickled(model):
    return pickle.loads(pickle.dumps(model))


@pytest.mark.parametrize(
    "change",
    [
        copy.deepcopy,
        pickled,
        called_again,
        compiled,
        with_a_hook,
    ],
)
def test_the_gradient_stays_right(change):
    plain, lean = build_tied(False), change(build_tied(True))
    if change is with_a_hook:
        with_a_hook(plain)
    for model in plain, lean:
        loss_of(model).backward()
    assert distance(grads_of(plain), grads_of(lean)) < 1e-12
