"""Other functions h, their check, and h in front of other optimizers."""

import math

import numpy as np
import oracle
import pytest
import torch
from torch import optim

from nlgrad.torch import (
    apply_nonlinearity,
    check_nonlinearity,
    clip,
    signed_log,
    signed_power,
    soft_clip,
)

FUNCTIONS = {
    "power": (signed_power(0.7, pivot=0.1), lambda x: 0.1 * (x / 0.1) ** 0.7, 0),
    "root": (signed_power(), math.sqrt, 0),
    "sign": (signed_power(0), lambda x: 1.0, 0),
    "clip": (clip(0.5), lambda x: min(x, 0.5), 1),
    "soft clip": (soft_clip(0.5), lambda x: 0.5 * math.tanh(x / 0.5), 1),
    "log": (signed_log(0.5), lambda x: 0.5 * math.log(1 + x / 0.5), 1),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_values_and_slopes(name):
    h, expected, slope_at_zero = FUNCTIONS[name]
    x = torch.tensor([0.0, 0.01, -0.3, 9.0], dtype=torch.float64, requires_grad=True)
    values = [0, expected(0.01), -expected(0.3), expected(9.0)]
    assert h(x.detach()).tolist() == pytest.approx(values)
    assert h(x).tolist() == pytest.approx(values)
    slopes = [(expected(at + 1e-6) - expected(at - 1e-6)) / 2e-6 for at in (0.01, 0.3, 9.0)]
    found = torch.autograd.grad(h(x).sum(), x)[0].tolist()
    assert found == pytest.approx([slope_at_zero, *slopes], abs=1e-6)
    assert h(torch.tensor(math.nan)).isnan()


def test_slope_at_zero_is_1_for_nu_1():
    x = torch.zeros(1, requires_grad=True)
    assert torch.autograd.grad(signed_power(1)(x).sum(), x)[0] == 1


@pytest.mark.parametrize("make", [clip, soft_clip, signed_log, signed_power])
@pytest.mark.parametrize("value", [-1, math.nan, math.inf, "1", None])
def test_bad_argument(make, value):
    with pytest.raises(ValueError, match="must be a finite number"):
        make(value)


@pytest.mark.parametrize(
    "h",
    [
        *(h for h, _, _ in FUNCTIONS.values()),
        signed_power(0.99),
        clip(1e-8),
        torch.asinh,
        lambda g: g.sign() * torch.log(1 + g.abs()),
        lambda g: 2 * g.sigmoid() - 1,
        lambda g: torch.tanh(g.float()),
        torch.Tensor.tanh_,
    ],
)
def test_check_accepts(h):
    assert check_nonlinearity(h) is None


@pytest.mark.parametrize(
    ("h", "failed", "reason"),
    [
        (lambda g: 3 * g, [1], "never falls"),
        (signed_power(1.2), [1], "rises"),
        (lambda g: g / (1 + g * g), [1], "negative"),
        (lambda g: g.tanh() + 1e-3 * g**3, [1], "rises"),
        (lambda g: g.clamp(-1, 2), [3], "x = 1.12"),
        (lambda g: g.abs().sqrt(), [2, 3], "sign of x"),
        (lambda g: torch.ones_like(g).copysign(g), [1, 2], "x = ±0"),
        (lambda g: -g.tanh(), [1, 2], "negative"),
        (lambda g: g * g.abs() ** -0.5, [], "must be finite"),
        (torch.sum, [], "shape"),
    ],
)
def test_check_names_what_fails(h, failed, reason):
    with pytest.raises(ValueError, match=reason) as raised:
        check_nonlinearity(h)
    assert [n for n in (1, 2, 3) if f"property {n}" in str(raised.value)] == failed


def kernel_and_bias():
    return [torch.nn.Parameter(torch.ones(shape)) for shape in [(4, 3), (3,)]]


@pytest.mark.parametrize(
    "build",
    [
        lambda params: optim.AdamW(params, lr=0.1),
        lambda params: optim.AdamW(params, lr=0.1, fused=True),
        lambda params: optim.RMSprop(params),
        lambda params: optim.SGD(params, lr=0.1, momentum=0.9, weight_decay=0.1),
        lambda params: optim.Muon(params[:1]),
    ],
)
@pytest.mark.parametrize("route", ["no closure", "positional", "keyword"])
def test_equals_the_optimizer_fed_mapped_gradients(build, route):
    ours, theirs = kernel_and_bias(), kernel_and_bias()
    wrapped, plain = apply_nonlinearity(build(ours), signed_power(0.7)), build(theirs)
    scheduler = optim.lr_scheduler.ConstantLR(wrapped, factor=1)
    for grad in torch.tensor(oracle.recorded_gradients((4, 3), 10, seed=0)):

        def closure(grad=grad):
            wrapped.zero_grad(set_to_none=False)
            loss = (ours[0] * grad).sum() + (ours[1] * grad[0]).sum()
            loss.backward()
            return loss

        if route == "no closure":
            closure()
            wrapped.step()
        else:
            loss = wrapped.step(closure) if route == "positional" else wrapped.step(closure=closure)
            assert loss.requires_grad
        scheduler.step()
        assert torch.equal(ours[0].grad, grad)
        theirs[0].grad, theirs[1].grad = torch.tensor(oracle.h(grad, 0.7)).float(), grad[0]
        plain.step()
    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-4)


def test_lbfgs_sees_h_at_every_evaluation():
    def minimise(wrap, by_hand):
        param = torch.nn.Parameter(torch.tensor([[3.0, -2.0]], dtype=torch.float64))
        optimizer = wrap(optim.LBFGS([param], lr=0.5, max_iter=4))

        def closure():
            optimizer.zero_grad()
            loss = (param**4).sum()
            loss.backward()
            param.grad = by_hand(param.grad)
            return loss

        optimizer.step(closure)
        return param

    ours = minimise(lambda it: apply_nonlinearity(it, torch.asinh), lambda grad: grad)
    torch.testing.assert_close(ours, minimise(lambda it: it, torch.asinh))


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize("unscale_first", [False, True])
def test_h_comes_after_unscaling_and_overflow_skips_the_step(fused, unscale_first):
    kernel, bias = kernel_and_bias()
    optimizer = apply_nonlinearity(optim.SGD([kernel, bias], lr=1, fused=fused), signed_power())
    scaler = torch.amp.GradScaler("cpu", init_scale=65536)
    for size in (math.inf, 4):
        optimizer.zero_grad()
        scaler.scale(size * (kernel.sum() + bias.sum())).backward()
        if unscale_first:
            scaler.unscale_(optimizer)
        scaler.step(optimizer)
        scaler.update()
    assert (kernel.unique().tolist(), bias.unique().tolist()) == ([-1], [-3])
    assert kernel.grad.unique().tolist() == [4]


def test_sparse_complex_and_overridden_tensors():
    table = torch.nn.Embedding.from_pretrained(torch.zeros(2, 1), freeze=False, sparse=True)
    table(torch.zeros(4, dtype=torch.long)).sum().backward()
    wave = torch.nn.Parameter(torch.zeros(1, dtype=torch.complex64))
    wave.grad = torch.tensor([9 - 16j]).conj()
    groups = [{"params": table.parameters()}, {"params": [wave], "nonlinear": True}]
    apply_nonlinearity(optim.SGD(groups, lr=1), signed_power()).step()
    np.testing.assert_allclose(table.weight.detach(), [[-2], [0]])
    assert wave.item() == -3 - 4j


def test_h_is_applied_once_under_a_subclass_and_after_a_failed_step():
    class Flaky(optim.SGD):
        failures = 1

        def step(self, closure=None):
            if self.failures:
                self.failures -= 1
                raise MemoryError
            param.grad = param.grad.clone()
            return super().step(closure)

    param = torch.nn.Parameter(torch.zeros(1, 1))
    param.grad = torch.full((1, 1), 16.0)
    optim.SGD([param])  # from here on, SGD.step runs the hooks too
    optimizer = apply_nonlinearity(Flaky([param], lr=1), signed_power())
    with pytest.raises(MemoryError):
        optimizer.step()
    optimizer.step()
    assert param.item() == -4


def test_inside_a_compiled_function():
    kernel, bias = kernel_and_bias()
    kernel.grad, bias.grad = torch.full_like(kernel, 4), torch.full_like(bias, 4)
    optimizer = apply_nonlinearity(optim.SGD([kernel, bias], lr=1), signed_power())
    step = torch.compile(lambda: optimizer.step(), backend="aot_eager")
    for _ in range(3):
        step()
    assert (kernel.unique().tolist(), bias.unique().tolist()) == ([-5], [-11])
    assert kernel.grad.unique().tolist() == [4]


def test_misuse():
    optimizer = optim.SGD(kernel_and_bias())
    with pytest.raises(TypeError, match=r"as signed_power\(0.5\)"):
        apply_nonlinearity(optimizer, signed_power)
    with pytest.raises(TypeError, match="not type"):
        apply_nonlinearity(optim.SGD, torch.tanh)
    apply_nonlinearity(optimizer, torch.tanh)
    with pytest.raises(ValueError, match="already has an h"):
        apply_nonlinearity(optimizer, torch.tanh)
    with pytest.warns(UserWarning, match="training is linear"):
        apply_nonlinearity(optim.SGD(kernel_and_bias()[1:]), torch.tanh).step()
