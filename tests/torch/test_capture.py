"""CUDA graphs. The refusals are tested everywhere, and real captures where there is a GPU."""

import pytest
import torch

from nlgrad.torch import NLSGD, capture

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
each_backend = pytest.mark.parametrize("name", ["fused", "reference"])


def with_gradient(grad, device="cpu", dtype=torch.float32):
    param = torch.nn.Parameter(torch.ones(64, 65, device=device, dtype=dtype))
    param.grad = torch.full_like(param, grad)
    return param


@pytest.mark.parametrize(
    ("options", "grad", "before", "message"),
    [
        ({}, 4, lambda it: None, "warm-up step"),
        ({"pivot": "auto"}, 0, NLSGD.step, "with real gradients"),
        ({"momentum": 0.9}, 4, lambda it: (it.step(), it.state.clear()), "warm-up step"),
        ({}, 4, lambda it: (it.step(), torch.optim.lr_scheduler.StepLR(it, 1)), "freeze"),
    ],
)
def test_capture_that_would_replay_wrongly_is_refused(options, grad, before, message, monkeypatch):
    optimizer = NLSGD([with_gradient(grad)], lr=0.1, **options)
    before(optimizer)
    monkeypatch.setattr(capture, "is_capturing", lambda: True)
    with pytest.raises(RuntimeError, match=message):
        optimizer.step()


@pytest.mark.parametrize("lr", [0.1, torch.tensor(0.1)])
def test_plateau_scheduler_with_an_lr_on_the_host_is_refused(lr, monkeypatch):
    scheduler = torch.optim.lr_scheduler.ReduceLROnPlateau(NLSGD([with_gradient(4)], lr=lr))
    scheduler.optimizer.step()
    monkeypatch.setattr(capture, "is_capturing", lambda: True)
    with pytest.raises(RuntimeError, match="freeze"):
        scheduler.optimizer.step()


def test_group_without_trained_kernels_needs_no_pivot(monkeypatch):
    bias = torch.nn.Parameter(torch.zeros(1))
    bias.grad = torch.ones(1)
    optimizer = NLSGD([bias, torch.zeros(1, 1)], lr=1, pivot="auto")
    optimizer.step()
    monkeypatch.setattr(capture, "is_capturing", lambda: True)
    with pytest.warns(UserWarning, match="on the CPU"):
        optimizer.step()
    assert bias.item() == -2


@pytest.mark.filterwarnings("ignore:Replays will not step")
def test_capture_holds_an_unsettled_pivot_and_says_so(monkeypatch):
    param = with_gradient(4)
    optimizer = NLSGD([param], lr=1, pivot="auto")
    optimizer.step()
    monkeypatch.setattr(capture, "is_capturing", lambda: True)
    param.grad.fill_(16)
    with pytest.warns(UserWarning, match="capture after step 256"):
        optimizer.step()
    assert param[0, 0].item() == pytest.approx(1 - 4 - 8)


def captured(optimizer):
    """A graph of one step, after one eager step."""
    optimizer.step()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        optimizer.step()
    return graph


@needs_gpu
@each_backend
def test_replays_follow_a_schedule_and_stop_at_lr_0(name):
    param, lr = with_gradient(4, "cuda"), torch.tensor(1.0, device="cuda")
    optimizer = NLSGD([param], lr=lr, momentum=0.5, backend=name)
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 1, gamma=0.5)
    graph = captured(optimizer)
    for _ in range(2):
        scheduler.step()
        graph.replay()
    lr.zero_()
    graph.replay()
    torch.testing.assert_close(param, torch.full_like(param, 1 - 2 - 0.5 * 3 - 0.25 * 3.5))


@needs_gpu
@each_backend
def test_replays_round_with_new_noise(name):
    param = with_gradient(1, "cuda", torch.bfloat16)
    graph = captured(NLSGD([param], lr=1e-3, backend=name))
    for _ in range(99):
        graph.replay()
    assert param.float().mean().item() == pytest.approx(0.9, abs=0.005)
    assert param.float().std().item() < 0.03  # frozen noise would move the same few every time
