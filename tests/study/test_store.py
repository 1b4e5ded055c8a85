import errno
import json
import math
import os
from dataclasses import replace
from pathlib import Path

import pytest

from nlgrad.study import store

FORMAT_1 = Path(__file__).with_name("result_format_1.json")


@pytest.fixture
def result():
    return store.load(FORMAT_1)


def test_a_result_in_the_first_released_format_still_opens(result):
    assert (result.problem, result.problem_version) == ("fmnist_2c2d", 1)
    assert (result.optimizer, result.settings) == ("momentum", {"lr": 0.01, "momentum": 0.9})
    assert (result.seed, result.epochs, result.options) == (3, 2, {"annihilate": False})
    assert not result.diverged
    assert result.history["test_accuracy"] == [0.123046875, 0.59375, 0.646484375]


def test_the_format_written_is_the_format_released(result, tmp_path):
    assert json.loads(store.save(result, tmp_path).read_text()) == json.loads(FORMAT_1.read_text())


def test_numbers_that_are_not_finite_are_stored_as_null(result, tmp_path):
    history = {"train_loss": [2.3, math.inf, math.nan]}
    diverged = replace(result, diverged=True, score={"valid": math.nan}, history=history)
    path = store.save(diverged, tmp_path)
    record = json.loads(path.read_text(), parse_constant=pytest.fail)
    assert (record["diverged"], record["score"]) == (True, {"valid": None})
    assert record["history"] == {"train_loss": [2.3, None, None]}
    assert math.isnan(store.load(path).history["train_loss"][2])


@pytest.mark.parametrize(
    "change",
    [
        {"problem_version": 2},
        {"data": {"sha256": "another"}},
        {"optimizer": "nag"},
        {"settings": {"lr": 0.010000001, "momentum": 0.9}},
        {"seed": 4},
        {"epochs": 3},
        {"options": {"annihilate": True}},
        {"device": "cuda"},
        {"versions": {"torch": "3"}},
    ],
    ids=lambda change: next(iter(change)),
)
def test_a_different_run_never_overwrites_an_earlier_one(result, tmp_path, change):
    first = store.save(result, tmp_path)
    store.save(replace(result, **change), tmp_path)
    assert store.load(first) == result
    assert len(list(tmp_path.iterdir())) == 2


def test_a_repeat_replaces_its_own_record(result, tmp_path):
    store.save(result, tmp_path)
    store.save(replace(result, seconds=99.0), tmp_path)
    assert [store.load(path).seconds for path in tmp_path.iterdir()] == [99.0]


def test_a_full_disk_costs_no_earlier_result(result, tmp_path, monkeypatch):
    def fail(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    path = store.save(result, tmp_path)
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(store.StoreError, match=r"No space left.*--out"):
        store.save(replace(result, seconds=99.0), tmp_path)
    assert list(tmp_path.iterdir()) == [path]
    assert store.load(path) == result


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (FORMAT_1.read_bytes()[:300], "is damaged"),
        (b"[1, 2]", "not an nlgrad result"),
        (b'{"format": 1}', "not an nlgrad result"),
        (b'{"format": 2}', "has result format 2.*Upgrade nlgrad"),
    ],
    ids=["truncated", "a list", "incomplete", "newer"],
)
def test_a_file_that_cannot_be_opened_is_named(tmp_path, content, message):
    (tmp_path / "run.json").write_bytes(content)
    with pytest.raises(store.StoreError, match=f"run.json .*{message}"):
        store.load(tmp_path / "run.json")
