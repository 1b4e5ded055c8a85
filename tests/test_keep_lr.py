"""benchmarks/keep_lr.py runs from end to end, on made-up files in the publishers' formats."""

import json
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

STEPS = 56  # past step 48, by which all rules but last-1024 have departed from the default


@pytest.fixture
def keep_lr(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    monkeypatch.setattr(torch, "set_num_threads", lambda _: None)  # it would outlast the test
    import keep_lr

    return keep_lr


@pytest.fixture
def data_dir(tmp_path):
    (tmp_path / "tolstoi").mkdir()
    (tmp_path / "tolstoi" / "input.txt").write_text("Well, Prince, so Genoa and Lucca. " * 100)
    (tmp_path / "cifar-10-batches-bin").mkdir()
    records = np.random.default_rng(0).integers(0, 10, (50, 1 + 3 * 32 * 32), dtype=np.uint8)
    for name in ("data_batch_1.bin", "test_batch.bin"):
        records.tofile(tmp_path / "cifar-10-batches-bin" / name)
    return tmp_path


@pytest.mark.parametrize("task", ["cnn", "resnet", "lstm", "transformer"])
def test_the_first_pivot_is_the_size_that_the_benchmark_reports(keep_lr, data_dir, task):
    result = keep_lr.Runs(task, 2, data_dir, data_dir / "results").get("from_sgd", 0.01, seed=0)
    assert result["pivots"][0] == pytest.approx(result["sizes"][0], rel=1e-3)


def test_a_sweep_widens_until_its_best_is_inside(keep_lr):
    def get(method, lr, seed):
        return {"diverged": lr > 2, "valid": {"loss": -lr}}

    sweep = keep_lr.sweep_lr(SimpleNamespace(get=get), "sgd", first_lr=0.25)
    assert (keep_lr.best_lr(sweep), max(sweep)) == (2, 8)


def test_the_script_prints_its_tables_and_resumes(keep_lr, data_dir, monkeypatch, capsys):
    monkeypatch.setattr(keep_lr, "GRID_MARGIN", 0)  # one run a sweep
    results = data_dir / "results"
    options = f"--tasks lstm --steps {STEPS} --seeds 2".split()
    folders = ["--data-dir", str(data_dir), "--results-dir", str(results)]
    monkeypatch.setattr(sys, "argv", ["keep_lr.py", *options, *folders])
    keep_lr.main()
    first = capsys.readouterr()
    assert "| lstm, from_sgd |" in first.out

    # Equal scores would mean that a rule's patch had not reached the optimizer.
    scores = [json.loads(path.read_text())["valid"] for path in results.glob("*_seed1.json")]
    assert len({score["loss"] for score in scores}) == len(scores) - 1 == 5

    keep_lr.main()
    again = capsys.readouterr()
    assert (again.out, again.err) == (first.out, "")
