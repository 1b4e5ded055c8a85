"""torch.compile of a whole training step, under a schedule."""

import math

import pytest
import torch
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
from torch._dynamo.testing import CompileCounterWithBackend
from torch._dynamo.utils import counters

from nlgrad.torch import apply_nonlinearity, signed_power

STEPS = 50
BATCHES = [batch(step) for step in range(STEPS)]
LRS = [LR * (1 + math.cos(math.pi * step / STEPS)) / 2 for step in range(STEPS)]


@pytest.fixture(autouse=True)
def _empty_compiler_caches():
    torch.compiler.reset()
    yield
    torch.compiler.reset()


def train(build, compiler=None):
    """Return the weights, and how many frames Dynamo traced after the second step."""
    model = build_model()
    optimizer = build(model.parameters())
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, STEPS)

    def step(rows):
        loss_of(model, rows).backward()
        optimizer.step()
        optimizer.zero_grad()

    run = torch.compile(step, backend=compiler) if compiler else step
    traced = []
    for rows in BATCHES:
        run(rows)
        scheduler.step()
        # A frame with no tensor operations never reaches the backend, but costs time to trace.
        traced.append(counters["frames"]["total"])
    return weights_of(model), traced[-1] - traced[1]


@pytest.mark.parametrize("as_lr", [float, torch.tensor], ids=["float lr", "tensor lr"])
@pytest.mark.parametrize("pivot", [0.05, "auto"])
@pytest.mark.parametrize("name", ["eager", pytest.param("inductor", marks=pytest.mark.heavy)])
def test_a_schedule_causes_no_recompiling(name, pivot, as_lr):
    def build(params):
        return build_optimizer(params, pivot, as_lr(LR))

    compiler = CompileCounterWithBackend(name)
    weights, traced_late = train(build, compiler)
    assert 1 <= compiler.frame_count <= 3
    assert traced_late == 0
    assert distance(weights, train(build)[0]) < 1e-5
    assert distance(weights, train_by_oracle(BATCHES, pivot, LRS).weights) < 1e-5


@pytest.mark.heavy
def test_the_counts_expose_an_optimizer_that_recompiles():
    compiler = CompileCounterWithBackend("eager")
    with torch._dynamo.config.patch(specialize_float=True):  # bakes each lr into the graph
        _, traced_late = train(lambda params: torch.optim.SGD(params, LR), compiler)
    assert compiler.frame_count > 3
    assert traced_late > 0


@pytest.mark.heavy
def test_step_in_backward_works_in_a_compiled_step():
    compiler = CompileCounterWithBackend("inductor")
    weights, traced_late = train(lambda p: build_optimizer(p, 0.05).step_in_backward(), compiler)
    assert 1 <= compiler.frame_count <= 3
    assert traced_late == 0
    assert distance(weights, train_by_oracle(BATCHES, 0.05, LRS).weights) < 1e-5


@pytest.mark.heavy
def test_apply_nonlinearity_works_in_a_compiled_step():
    def build(params):
        return apply_nonlinearity(torch.optim.SGD(params, torch.tensor(LR)), signed_power(0.5))

    weights, _ = train(build, "aot_eager")
    expected = train_by_oracle(BATCHES, 1.0, LRS, momentum=0.0, decays=[0] * 4)
    assert distance(weights, expected.weights) < 1e-5
