"""Lightning: closures, clipping under mixed precision, resuming and the command line."""

import lightning
import pytest
import torch
from lightning.pytorch.plugins import MixedPrecision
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
from torch.utils.data import DataLoader

from nlgrad.torch import NLSGD, apply_nonlinearity, signed_power

pytestmark = [
    pytest.mark.heavy,
    pytest.mark.usefixtures("isolated_trainer"),
    pytest.mark.filterwarnings("ignore:::lightning"),
]

BATCHES = [batch(step) for step in range(6)]


class Regression(lightning.LightningModule):
    def __init__(self, build=lambda params: build_optimizer(params, "auto")):
        super().__init__()
        self.model, self._build = build_model(), build

    def training_step(self, rows):
        return loss_of(self.model, rows)

    def configure_optimizers(self):
        return self._build(self.parameters())


class Probe(lightning.LightningModule):
    """Each batch is the gradient itself, whatever the precision."""

    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(1, 2))

    def training_step(self, grad):
        return (self.weight * grad).sum()

    def configure_optimizers(self):
        return NLSGD(self.parameters(), lr=1)


def fit(module, batches=BATCHES, resume=None, **options):
    quiet = dict.fromkeys(
        ["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False
    )
    trainer = lightning.Trainer(accelerator="cpu", **{"max_epochs": 1, **quiet, **options})
    trainer.fit(module, DataLoader(batches, batch_size=None), ckpt_path=resume, weights_only=True)
    return trainer


def float16_with_scaler():
    """Asked for 16-mixed by name on a CPU, Lightning would use bfloat16 and no scaler."""
    return {"plugins": [MixedPrecision("16-mixed", "cpu", torch.amp.GradScaler("cpu"))]}


def test_gradients_from_the_closure_are_clipped_then_passed_through_h():
    module = Regression()
    fit(module, gradient_clip_val=0.5)
    expected = train_by_oracle(BATCHES, "auto", max_norm=0.5)
    assert distance(weights_of(module), expected.weights) < 1e-5


def test_apply_nonlinearity_sees_gradients_from_the_closure():
    module = Regression(lambda p: apply_nonlinearity(torch.optim.SGD(p, LR), signed_power(0.5)))
    fit(module, gradient_clip_val=0.5)
    expected = train_by_oracle(BATCHES, 1.0, max_norm=0.5, momentum=0.0, decays=[0] * 4)
    assert distance(weights_of(module), expected.weights) < 1e-5


def test_the_closures_loss_comes_back():
    returned = []

    class Recording(Probe):
        def optimizer_step(self, epoch, index, optimizer, closure):
            returned.append(optimizer.optimizer.step(closure).item())

    fit(Recording(), [torch.tensor([4.0, 0.0])] * 2)
    assert returned == [0, -8]


def test_micro_batches_are_averaged_before_h():
    module = Probe()
    fit(module, [torch.full((2,), 9.0), torch.full((2,), -1.0)], accumulate_grad_batches=2)
    assert module.weight.tolist() == [[-2, -2]]


@pytest.mark.parametrize("precision", ["bf16-mixed", "16-mixed"])
def test_clipping_works_under_mixed_precision(precision):
    module = Probe()
    options = float16_with_scaler() if precision == "16-mixed" else {"precision": precision}
    fit(module, [torch.tensor([30.0, -40.0])], gradient_clip_val=5, **options)
    assert module.weight[0].tolist() == pytest.approx([-(3**0.5), 2])


def test_an_overflowed_step_is_skipped():
    module = Probe()
    fit(module, [torch.tensor([1e38, 1.0]), torch.tensor([4.0, 9.0])], **float16_with_scaler())
    assert module.weight.tolist() == [[-2, -3]]


def test_resuming_with_weights_only_is_bit_identical():
    whole, resumed = Regression(), Regression()
    fit(whole, max_epochs=3)
    fit(Regression()).save_checkpoint("first_epoch.ckpt")
    fit(resumed, resume="first_epoch.ckpt", max_epochs=3)
    assert distance(weights_of(resumed), weights_of(whole)) == 0


def test_step_in_backward_matches_the_ordinary_step():
    module = Regression(lambda params: build_optimizer(params, 0.05).step_in_backward())
    fit(module)
    assert distance(weights_of(module), train_by_oracle(BATCHES, 0.05).weights) < 1e-5


@pytest.mark.parametrize("refused", ["GradScaler", "gradient accumulation"])
def test_step_in_backward_refuses(refused):
    module = Regression(lambda params: build_optimizer(params, 0.05).step_in_backward())
    options = float16_with_scaler() if refused == "GradScaler" else {"accumulate_grad_batches": 2}
    with pytest.raises(RuntimeError, match=f"cannot be combined with {refused}"):
        fit(module, **options)


def test_the_command_line_builds_the_class(monkeypatch):
    from lightning.pytorch.cli import LightningCLI

    monkeypatch.setattr("sys.argv", ["train.py"])
    arguments = ["--optimizer=nlgrad.torch.NLSGD", "--optimizer.lr=0.5", "--optimizer.pivot=auto"]
    module = LightningCLI(Probe, args=arguments, run=False, seed_everything_default=False).model
    fit(module, [torch.tensor([4.0, -4.0])])
    assert module.weight[0].tolist() == pytest.approx([-2, 2])
