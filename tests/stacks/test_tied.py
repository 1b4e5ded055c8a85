"""Summing a tied embedding's gradient in place changes memory use, and nothing else."""

import copy
import pickle

import pytest
import torch
from stacks.support import as_array, distance, weights_of
from torch import nn

from nlgrad.torch import NLSGD, sum_tied_gradient_in_place

TOKENS = torch.tensor([[1, 3, 3, 0], [5, 1, 2, 0]])  # with repeats and padding


def build_tied(in_place):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Embedding(6, 4, padding_idx=0), nn.Tanh(), nn.Linear(4, 6)).double()
    model[2].weight = model[0].weight
    if in_place:
        sum_tied_gradient_in_place(model[0])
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


def test_an_embedding_that_is_used_alone_raises():
    with pytest.raises(RuntimeError, match="No layer that is tied"):
        build_tied(True)[0](TOKENS).sum().backward()


def test_an_embedding_with_its_own_forward_is_refused():
    class Scaled(nn.Embedding):
        def forward(self, tokens):
            return 2 * super().forward(tokens)

    with pytest.raises(TypeError, match="not Scaled"):
        sum_tied_gradient_in_place(Scaled(6, 4))


def called_again(model):
    sum_tied_gradient_in_place(model[0])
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
        pytest.param(
            with_a_hook,
            marks=pytest.mark.xfail(strict=True, reason="the hook runs before the rows are added"),
        ),
    ],
)
def test_the_gradient_stays_right(change):
    plain, lean = build_tied(False), change(build_tied(True))
    if change is with_a_hook:
        with_a_hook(plain)
    for model in plain, lean:
        loss_of(model).backward()
    assert distance(grads_of(plain), grads_of(lean)) < 1e-12
