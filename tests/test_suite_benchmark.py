"""The suite of tables splits by group, resumes, and measures rightly. No time is asserted."""

import json
import sys

import numpy as np
import pandas as pd
import pytest

from benchmarks.suite import peers, report, rows, runs
from benchmarks.suite.__main__ import main


def table(count):
    random = np.random.default_rng(0)
    x, colour = random.normal(size=count), random.choice(["red", "blue", None], count)
    return pd.DataFrame(
        {
            "label": np.where(x + random.normal(0, 0.3, count) > 0.8, "rare", "usual"),
            "domain": random.choice(["a", "b"], count, p=[0.8, 0.2]),
            "group": np.arange(count) // 4,
            "x": x,
            "colour": colour,
        }
    )


def test_groups_stay_whole_and_development_sees_no_test_row(tmp_path):
    table(20_000).to_parquet(path := tmp_path / "t.parquet")
    train, test = rows.split(path, seed=0, develop=None)
    assert (len(train), len(train) + len(test)) == (pytest.approx(6000, abs=8), 20_000)
    assert not set(train["group"]) & set(test["group"])
    fitted, held = rows.split(path, seed=0, develop=1)
    assert not set(fitted["group"]) & set(held["group"])
    assert set(fitted["group"]) | set(held["group"]) == set(train["group"])


def test_only_told_gives_the_domain_and_class_weights_find_the_rare_class():
    train = table(600)
    train["label"] = np.where((train["domain"] == "b") & (train["group"] % 3 > 0), "rare", "usual")
    found = {}
    for setting in ("plain", "told", "balanced"):
        model = peers.boosting(train, setting, trials=2)
        found[setting] = model.predict_proba(rows.features(train, setting))[:, 0]
    assert found["told"][train["domain"] == "a"].mean() < 0.05 < found["plain"].mean() < 0.2
    assert found["balanced"].mean() > 0.4


def save(folder, fit, predictions, seconds):
    about = json.dumps({"seconds": {"fit": seconds}})
    probabilities = np.tile([0.25, 0.75], (len(predictions), 1))
    np.savez(
        folder / f"{fit}.npz", predictions=predictions, probabilities=probabilities, about=about
    )


def test_each_measure_is_the_one_worked_out_by_hand(tmp_path):
    # (domain, label, rows, of which wrong). The last cell is too small to count as one.
    cells = [("a", "n", 160, 16), ("a", "y", 40, 20), ("b", "n", 90, 18), ("b", "y", 10, 10)]
    listed = [(d, label, row < wrong) for d, label, count, wrong in cells for row in range(count)]
    test = pd.DataFrame(listed, columns=["domain", "label", "wrong"]).assign(group=range(300))
    for name in ("train", "test"):
        test.to_parquet(tmp_path / f"{name}.parquet")
    guesses = np.where((test["label"] == "y") != test["wrong"], "y", "n")
    for setting, worst in {"plain": 0.28, "balanced": 0.3, "worst-class": 0.5}.items():
        save(tmp_path, f"{setting}.adame", guesses, seconds=1)
        save(tmp_path, "plain.autogluon", guesses, seconds=4)
        found = report.compare([tmp_path], setting, "adame", smallest_cell=30)
        ours = found["tables"][tmp_path.name][f"{setting}.adame"]
        assert ours["worst"] == worst
        assert ours["log_loss"] == pytest.approx(-np.log([0.25, 0.75]) @ [0.9, 0.1], abs=1e-3)
        ratios = found["ratios"][f"{setting}.adame / plain.autogluon"]["all 1"]
        assert (ratios["worst"], ratios["fit_seconds"]) == ([1, 1, 1], 0.25)  # paired: no width


def test_means_are_geometric_and_also_leave_out_the_kindest_table(tmp_path):
    for name, miss in {"kind_reg": 0.25, "even_reg": 1, "hard_reg": 4}.items():
        (folder := tmp_path / name).mkdir()
        for part in ("train", "test"):
            table(40).assign(label=0.0).to_parquet(folder / f"{part}.parquet")
        for fit, size in {"adame": miss, "autogluon": 1, "lightgbm": 2}.items():
            save(folder, f"regression.{fit}", np.full(40, size), seconds=1)
    found = report.compare(sorted(tmp_path.iterdir()), "regression", "adame", smallest_cell=30)
    means = found["ratios"]["regression.adame / best peer"]
    assert {scope: ratios["worst"][0] for scope, ratios in means.items()} == {
        "all 3": 1,
        "those but kind_reg": 2,
    }


def test_a_run_saves_its_fits_and_a_second_one_reuses_them(tmp_path, capsys):
    table(800).to_parquet(tmp_path / "t.parquet")
    figures = tmp_path / "figures.json"
    command = [str(tmp_path), "--work", str(tmp_path / "work"), "--json", str(figures)]
    command += ["--contenders", "logistic", "--settings"]
    assert main([*command, "balanced"]) == 0
    assert "Fitting t balanced.logistic" in capsys.readouterr().err
    assert main([*command, "worst-class"]) == 0
    assert "Fitting" not in capsys.readouterr().err
    found = json.loads(figures.read_text())["settings"]["worst-class"]["tables"]["t"]
    assert 0 < found["balanced.logistic"]["worst"] < 0.25


def test_a_fit_that_fails_saves_nothing(tmp_path, capsys):
    assert not runs.run(tmp_path / "plain.lightgbm.npz", "lightgbm", sys.executable, {})
    assert "plain.lightgbm.log" in capsys.readouterr().err
    assert not list(tmp_path.glob("*.npz"))


def test_the_products_coverage_is_the_least_among_large_domains(tmp_path):
    test = table(3000).assign(label=0.0)
    for name in ("train", "test"):
        test.to_parquet(tmp_path / f"{name}.parquet")
    missed = (test["domain"] == "b") | (test.index % 4 == 0)
    np.savez(
        tmp_path / "regression.adame.npz",
        predictions=np.zeros(3000),
        covered=np.c_[missed - 0.5, np.ones(3000)],
        about=json.dumps({"seconds": {}}),
    )
    found = report.compare([tmp_path], "regression", "adame", smallest_cell=30)
    least = found["tables"][tmp_path.name]["regression.adame"]["least_coverage"]
    assert least == pytest.approx(0.75, abs=0.02)
