"""Time the whole optimizer.step() beside its rivals, and hold the ratios to their targets.

    python benchmarks/step.py [--device cuda] [--models gpt2 400-small] [--no-compile]

All optimizers of a model step the same weights, with momentum 0.9 and decay, in an order that is
shuffled each round. Each gets newly allocated gradients before each step, as after a backward
pass. Figures are medians. The exit status is 1 if a target is missed.
"""

import argparse
import platform
import random
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial

import torch
from pbSGD import pbSGD
from rich.box import MARKDOWN
from rich.console import Console
from rich.table import Table
from shapes import SHAPES

from nlgrad._rule import LAST_PIVOT_STEP
from nlgrad.torch import NLSGD, reference
from nlgrad.torch.settings import Settings

RECIPE = {"lr": 1e-4, "momentum": 0.9, "weight_decay": 1e-4}
NOISE = 1.05
OTHER_NUS = (0.0, 0.25, 0.7, 1.0, 1.2)
EAGER_RIVALS = ("pbsgd", "foreach", "reference")

Step = Callable[[], object]
Check = tuple[str, float, float]  # what is compared, the ratio, and its upper limit

FIRST_STEP = """
import sys, time, torch
from nlgrad._rule import LAST_PIVOT_STEP
from nlgrad.torch import NLSGD
weight = torch.ones(1024, 1024, device=sys.argv[1], requires_grad=True)
weight.grad = torch.ones_like(weight)
optimizer = NLSGD([weight], lr=0.1, momentum=0.9, nu=0.7, backend="fused")
start = time.perf_counter()
optimizer.step()
weight[0, 0].item()
print(time.perf_counter() - start)
"""


def whole_model_foreach(params: list[torch.Tensor], wrap: Callable = lambda rule: rule) -> Step:
    """The reference's foreach operations on all tensors at once, with no optimizer around them."""
    rule = wrap(reference.apply_rule)
    calls = []
    for nu, is_kernel in ((0.7, True), (1.0, False)):
        if chosen := [param for param in params if (param.dim() > 1) == is_kernel]:
            settings = Settings(**RECIPE, nesterov=False, nu=nu, pivot=1.0)
            calls.append((chosen, [torch.zeros_like(param) for param in chosen], settings))

    @torch.no_grad()
    def step() -> None:
        for chosen, velocities, settings in calls:
            rule(chosen, [param.grad for param in chosen], velocities, settings)

    return step


def settled_from_sgd(params: list[torch.Tensor]) -> NLSGD:
    """The one-line swap, as it is once the pivot is held."""
    optimizer = NLSGD.from_sgd(torch.optim.SGD(params, **RECIPE), backend="fused")
    optimizer.param_groups[0].update(measured_pivot=1e-3, pivot_steps=LAST_PIVOT_STEP)
    return optimizer


def contenders(params: list[torch.Tensor], model: str, with_compile: bool) -> dict[str, Step]:
    steps = {
        f"nu={nu:g}": NLSGD(params, **RECIPE, nu=nu, backend="fused").step
        for nu in (0.5, *(OTHER_NUS if model == "gpt2" else (0.7,)))
    }
    steps["from_sgd"] = settled_from_sgd(params).step
    steps["SGD fused"] = torch.optim.SGD(params, **RECIPE, fused=True).step
    steps["SGD default"] = torch.optim.SGD(params, **RECIPE).step
    steps["pbsgd"] = pbSGD(params, **RECIPE, gamma=0.7).step
    steps["foreach"] = whole_model_foreach(params)
    steps["reference"] = NLSGD(params, **RECIPE, nu=0.7, backend="reference").step
    if with_compile:
        torch.compiler.reset()
        compile_whole = partial(torch.compile, dynamic=False, fullgraph=True)
        steps["compiled"] = whole_model_foreach(params, compile_whole)
    return steps


def bfloat16_contenders(params: list[torch.Tensor]) -> dict[str, Step]:
    """Fused SGD is no rival here: on a CPU it skips most bfloat16 elements."""
    steps = {f"bf16 nu={nu:g}": NLSGD(params, **RECIPE, nu=nu).step for nu in (0.5, 0.7)}
    return {**steps, "bf16 AdamW fused": torch.optim.AdamW(params, 1e-4, fused=True).step}


def time_interleaved(
    steps: dict[str, Step], params: list[torch.Tensor], seconds: float
) -> dict[str, float]:
    """Median seconds per step, over at least 21 rounds, after two rounds of warm-up."""
    wait = torch.cuda.synchronize if params[0].is_cuda else lambda: None
    recorded = [torch.randn_like(param) * 1e-3 for param in params]
    times: dict[str, list[float]] = {name: [] for name in steps}
    shuffler, rounds, deadline = random.Random(0), 0, 0.0
    while rounds < 2 + 21 or time.perf_counter() < deadline:
        for name in shuffler.sample(list(steps), len(steps)):
            for param, grad in zip(params, recorded, strict=True):
                param.grad = grad.clone()
            wait()
            start = time.perf_counter()
            steps[name]()
            wait()
            times[name].append(time.perf_counter() - start)
        rounds += 1
        if rounds == 2:
            deadline = time.perf_counter() + seconds
    return {name: statistics.median(samples[2:]) for name, samples in times.items()}


def copy_step(params: list[torch.Tensor]) -> Step:
    """A plain copy of as many bytes as a step moves: three reads and two writes a weight."""
    source = params[0].new_ones(sum(param.numel() for param in params) * 5 // 2)
    return partial(torch.empty_like(source).copy_, source)


def checks(model: str, times: dict[str, float], on_gpu: bool) -> Iterator[Check]:
    def versus(ours: str, rival: str, limit: float) -> Check:
        return f"{ours} / {rival}", times[ours] / times[rival], limit

    yield versus("nu=0.7", min(EAGER_RIVALS, key=times.__getitem__), 0.5)
    if "compiled" in times:
        yield versus("nu=0.7", "compiled", 1.0 if on_gpu else 0.5)
    yield versus("nu=0.5", "SGD default", 0.7 if on_gpu else 0.55)
    for ours in ("nu=0.5", "from_sgd"):
        yield versus(ours, "SGD fused", 0.6 if model == "400-small" else 1.0)
    if model == "gpt2":
        is_wide = on_gpu or torch.backends.cpu.get_cpu_capability() == "AVX512"
        for nu in OTHER_NUS:
            yield versus(f"nu={nu:g}", "SGD fused", 1.0 if is_wide else 1.5)
        for nu in (0.5, 0.7):
            yield versus(f"bf16 nu={nu:g}", "bf16 AdamW fused", 1.0)
        if on_gpu:
            yield versus("nu=0.7", "copy", 1 / 0.9)


def first_step_seconds(device: str) -> float:
    """The first step of a new process. The run before it warms the cache."""
    command = [sys.executable, "-c", FIRST_STEP, device]
    return [float(subprocess.check_output(command)) for _ in range(2)][-1]


def describe_hardware(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    vectors = torch.backends.cpu.get_cpu_capability()
    return f"{platform.machine()} CPU with {vectors}, {torch.get_num_threads()} threads"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", type=torch.device, default="cpu")
    parser.add_argument("--models", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--seconds", type=float, default=20, help="time to spend on each model")
    parser.add_argument("--no-compile", action="store_true", help="torch.compile takes minutes")
    args = parser.parse_args()
    on_gpu = args.device.type == "cuda"

    console = Console(width=120)
    console.print(f"{describe_hardware(args.device)}; PyTorch {torch.__version__}")
    results = [("", ("first step, seconds", first_step_seconds(str(args.device)), 1.5))]
    for model in args.models:
        torch.manual_seed(0)
        params = [torch.randn(s, device=args.device, requires_grad=True) for s in SHAPES[model]]
        steps = contenders(params, model, not args.no_compile)
        if on_gpu:
            steps["copy"] = copy_step(params)
        times = time_interleaved(steps, params, args.seconds)
        del steps
        if model == "gpt2":
            params = [param.detach().bfloat16().requires_grad_() for param in params]
            times |= time_interleaved(bfloat16_contenders(params), params, args.seconds / 4)
        weights = sum(param.numel() for param in params)
        console.print(f"\n{model}: {weights:,} weights in {len(params)} tensors; ms a step")
        console.print(", ".join(f"{name} {1e3 * spent:.3g}" for name, spent in times.items()))
        results += [(model, check) for check in checks(model, times, on_gpu)]

    table, missed = Table("Shapes", "Time ratio", "Measured", "Target", "", box=MARKDOWN), False
    for model, (name, ratio, limit) in results:
        met = ratio <= limit * NOISE
        missed |= not met
        table.add_row(model, name, f"{ratio:.2f}", f"{limit:.2f}", "met" if met else "MISSED")
    console.print(table)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
