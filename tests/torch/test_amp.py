"""torch.amp, with and without GradScaler."""

import math

import pytest
import torch

from nlgrad.torch import NLSGD


@pytest.mark.parametrize(("dtype", "scaled"), [(torch.bfloat16, False), (torch.float16, True)])
@pytest.mark.parametrize("clipped", [False, True])
def test_autocast_step(backend, dtype, scaled, clipped):
    param = backend.param([[0.0, 0.0]])
    optimizer = backend.optimizer([param], lr=1)
    scaler = torch.amp.GradScaler(backend.device, init_scale=1024, enabled=scaled)
    with torch.autocast(backend.device, dtype):
        loss = torch.nn.functional.linear(backend.tensor([[9.0, -16.0]]), param).float().sum()
    scaler.scale(loss).backward()
    if clipped:
        scaler.unscale_(optimizer)
        torch.nn.utils.clip_grad_value_([param], 4)
    scaler.step(optimizer)
    assert param[0].tolist() == pytest.approx([-2, 2] if clipped else [-3, 4])


def test_overflow_leaves_weights_decay_and_buffers_alone(backend):
    param = backend.param([[1.0]])
    optimizer = backend.optimizer([param], lr=0.1, momentum=0.9, weight_decay=0.5)
    scaler = torch.amp.GradScaler(backend.device)
    for size in (math.inf, 4, math.nan):
        optimizer.zero_grad()
        scaler.scale(param.sum() * size).backward()
        scaler.step(optimizer)
        scaler.update()
    assert param.item() == pytest.approx(0.75)
    assert optimizer.state[param]["momentum_buffer"].item() == pytest.approx(2)


def test_leaves_unscaling_to_the_scaler():
    # Lightning refuses to clip, and Accelerate misses skipped steps, if this is true.
    assert not NLSGD([torch.zeros(1, 1)], lr=1)._step_supports_amp_scaling
