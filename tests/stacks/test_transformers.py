"""Transformers' Trainer: the class, factory and instance routes, its defaults, and resuming."""

from functools import partial

import pytest
import torch
from stacks.support import (
    DECAY,
    LR,
    MOMENTUM,
    batch,
    build_model,
    build_optimizer,
    distance,
    loss_of,
    train_by_oracle,
    weights_of,
)
from transformers import Trainer, TrainingArguments

from nlgrad.torch import NLSGD

pytestmark = [pytest.mark.heavy, pytest.mark.usefixtures("isolated_trainer")]

STEPS = 10
ROWS = 3 * batch(0)  # large enough to be clipped
SETTINGS = {"lr": LR, "momentum": MOMENTUM, "pivot": "auto"}


class Regression(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.model = build_model()

    def forward(self, rows):
        return {"loss": loss_of(self.model, rows)}


def build_trainer(model, arguments=None, **route):
    arguments = TrainingArguments(
        "output",
        max_steps=STEPS,
        per_device_train_batch_size=len(ROWS),
        use_cpu=True,
        report_to="none",
        disable_tqdm=True,
        **{"save_strategy": "no", **(arguments or {})},
    )
    return Trainer(model, arguments, train_dataset=[{"rows": row} for row in ROWS], **route)


def assert_follows_trainers_defaults(model, pivot="auto", max_norm=1, **settings):
    """They clip to norm 1, and take lr linearly to 0."""
    lrs = [LR * (1 - step / STEPS) for step in range(STEPS)]
    expected = train_by_oracle([ROWS] * STEPS, pivot, lrs, max_norm, **settings)
    assert distance(weights_of(model), expected.weights) < 1e-5


def route_for(name, model):
    if name == "class":
        return {"optimizer_cls_and_kwargs": (NLSGD, SETTINGS)}
    return {"optimizers": (build_optimizer(model.named_parameters(), "auto"), None)}


@pytest.mark.parametrize("decay", [0.0, DECAY])
def test_a_class_takes_its_decay_but_not_its_lr_from_the_arguments(decay):
    model = Regression()
    route = NLSGD, {**SETTINGS, "weight_decay": 0.7}
    arguments = {"learning_rate": 5.0, "weight_decay": decay}
    build_trainer(model, arguments, optimizer_cls_and_kwargs=route).train()
    assert_follows_trainers_defaults(model, decays=[decay, 0, decay, 0])


def test_a_class_without_lr_is_an_error():
    trainer = build_trainer(Regression(), optimizer_cls_and_kwargs=(NLSGD, {}))
    with pytest.raises(TypeError, match="'lr'"):
        trainer.train()


def test_an_instance_keeps_its_own_lr_and_decay():
    model = Regression()
    arguments = {"learning_rate": 5.0, "weight_decay": 0.7}
    build_trainer(model, arguments, **route_for("instance", model)).train()
    assert_follows_trainers_defaults(model)


def test_the_two_routes_cannot_be_combined():
    model = Regression()
    with pytest.raises(RuntimeError, match="both"):
        build_trainer(model, **route_for("class", model), **route_for("instance", model))


def test_a_partial_is_taken_for_a_factory():
    trainer = build_trainer(Regression(), optimizer_cls_and_kwargs=(partial(NLSGD, lr=LR), {}))
    with pytest.raises(TypeError, match="'params'"):
        trainer.train()


def test_a_factory_can_pass_names():
    class Factory:
        def __call__(self, model, **settings):
            return NLSGD(model.named_parameters(), weight_decay=DECAY, **settings)

    model = Regression()
    trainer = build_trainer(model, optimizer_cls_and_kwargs=(Factory, SETTINGS))
    trainer.train()
    assert trainer.optimizer.optimizer.summary()[0].name == "model.0.weight"
    assert_follows_trainers_defaults(model)


@pytest.mark.parametrize("route", ["class", "instance"])
def test_resuming_is_bit_identical(route):
    whole, resumed = Regression(), Regression()
    saving = {"save_strategy": "steps", "save_steps": 3}
    build_trainer(whole, saving, **route_for(route, whole)).train()
    saved = torch.load("output/checkpoint-3/optimizer.pt", weights_only=True)
    assert saved["param_groups"][0]["measured_pivot"] > 0
    build_trainer(resumed, **route_for(route, resumed)).train("output/checkpoint-3")
    assert distance(weights_of(resumed), weights_of(whole)) == 0


@pytest.mark.parametrize("max_grad_norm", [0.0, 1.0])
def test_clipping_finds_no_gradients_after_the_step_in_backward(max_grad_norm):
    model = Regression()
    optimizer = build_optimizer(model.parameters(), 0.05).step_in_backward()
    build_trainer(model, {"max_grad_norm": max_grad_norm}, optimizers=(optimizer, None)).train()
    assert_follows_trainers_defaults(model, pivot=0.05, max_norm=float("inf"))
