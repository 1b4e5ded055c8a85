import pytest
import torch

from nlgrad._errors import SettingError
from nlgrad.paper import published
from nlgrad.study import Trial
from nlgrad.study.optimizers import OPTIMIZERS, find_optimizer

NL = {"lr": 0.1, "nu": 0.5}
HEAVY = {"lr": 0.1, "momentum": 0.5}


@pytest.mark.parametrize(
    ("name", "settings", "expected"),
    [
        ("nl-sgd", NL, -0.1 * (2 + 3)),
        ("nl-mom", NL | HEAVY, -0.1 * (2 + 4)),
        ("nl-nag", NL | HEAVY, -0.1 * (3 + 5)),
        ("sgd", {"lr": 0.1}, -0.1 * (4 + 9)),
        ("momentum", HEAVY, -0.1 * (4 + 11)),
        ("nag", HEAVY, -0.1 * (6 + 14.5)),
        ("adam", {"lr": 0.1, "beta1": 0.5, "beta2": 0.0}, -0.1 * (1 + 5.5 / 0.75 / 9)),
    ],
)
def test_each_name_takes_its_own_steps_for_gradients_4_and_9(name, settings, expected):
    weight = torch.nn.Parameter(torch.zeros(1, 1))
    optimizer = Trial(name, settings, epochs=1).make_optimizer([weight])
    for gradient in (4.0, 9.0):
        weight.grad = torch.full((1, 1), gradient)
        optimizer.step()
    assert weight.item() == pytest.approx(expected, rel=1e-5)


def test_overrides_reach_the_optimizer_and_leave_the_trial_alone():
    trial = Trial("sgd", {"lr": 0.1}, epochs=1)
    optimizer = trial.make_optimizer([torch.nn.Parameter(torch.zeros(1))], weight_decay=0.3)
    assert optimizer.param_groups[0]["weight_decay"] == 0.3
    assert trial.settings == {"lr": 0.1}


@pytest.mark.parametrize("typed", ["nl-mom", "NL_Mom", "NLMom", " nl mom "])
def test_names_are_read_as_people_type_them(typed):
    assert find_optimizer(typed).name == "nl-mom"


def test_a_misspelt_name_gets_a_suggestion():
    with pytest.raises(SettingError, match=r"no optimizer 'momentun'\. Did you mean momentum\?"):
        find_optimizer("momentun")


@pytest.mark.parametrize("problem", published.SETTINGS)
def test_every_adjustable_setting_has_a_published_value(problem):
    for name, candidate in OPTIMIZERS.items():
        assert set(candidate.adjustable) <= set(published.SETTINGS[problem][name])
