"""A rare class and a regression, from `init` to `compare`."""

import json

import numpy as np
import pandas as pd
import pytest

from tests.projects import SMALL, adame, run_stages, set_params, store, table, write_table


def started(folder, label, *settings):
    frame = pd.read_csv(write_table(folder / "data.csv", (600, 400, 300)))
    noise = np.random.default_rng(1).normal(size=len(frame))
    frame.assign(label=label(frame, noise)).to_csv(folder / "data.csv", index=False)
    options = [word for setting in (*SMALL, *settings) for word in ("--set", setting)]
    return adame(folder.parent, "init", folder, "--data", folder / "data.csv", *options).ok()


def rows_of(project):
    return {row["method"]: row for row in table(project)["rows"]}


@pytest.mark.slow
def test_a_rare_class_is_warned_of_until_the_objective_protects_it(tmp_path):
    project = tmp_path / "rare"
    ran = started(project, lambda frame, noise: np.where(frame.a + 1.2 * noise > 2.2, "hit", "dud"))
    assert "objective=balanced" in " ".join(ran.out.split())
    assert "does not clearly beat" in adame(run_stages(project), "report").ok().err
    assert "does not clearly beat" in (project / "results" / "report.html").read_text()
    before = rows_of(project)
    assert before["majority"]["metrics"]["recall/hit"]["worst"]["mean"] == 0
    assert before["majority"]["metrics"]["auroc"]["worst"]["mean"] == 0.5

    set_params(project, "objective=balanced")
    printed = adame(run_stages(project, "finetune"), "report").ok().out
    assert printed.startswith("Balanced error on test")
    assert rows_of(project)["majority"]["worst"] == before["majority"]["worst"]
    row = rows_of(project)["adame"]
    balanced = row["metrics"]["balanced_error"]["worst"]
    assert balanced["low"] < balanced["mean"] < balanced["high"] < row["certificate"]
    assert row["worst"]["mean"] == row["metrics"]["error"]["worst"]["mean"]
    logged = store(project).client.get_run(row["runs"][0]).data.metrics
    assert logged["test/worst_balanced_error"] == balanced["mean"]
    assert logged["held_out/worst_balanced_error"] == row["held_out"]["mean"]
    compared = adame(project, "compare", before["adame"]["runs"][0], "workspace").ok().out
    [line] = [line for line in compared.splitlines() if "worst recall of hit" in line]
    assert "B is higher" in line


def test_a_regression_is_reported_in_its_own_unit(tmp_path):
    project = tmp_path / "values"
    settings = "data.task=regression", "methods=[dmsa, adame]"
    started(project, lambda frame, noise: 500 + 40 * frame.a + 10 * noise, *settings)
    ran = adame(run_stages(project), "report").ok()
    assert "RMSE on test" in ran.out and "no certificate" in ran.out
    assert "does not clearly" not in ran.err
    assert "dmsa" in adame(project, "boost").ok().err
    constant, ours = rows_of(project).values()
    assert ours["worst"]["mean"] == ours["metrics"]["rmse"]["worst"]["mean"]
    assert ours["average"]["mean"] == pytest.approx(10, rel=0.15)
    assert constant["metrics"]["r2"]["average"]["mean"] == pytest.approx(0, abs=0.03)
    assert ours["certificate"] is None

    adame(project, "export", "model", "--no-log").ok()
    found = json.loads(adame(project, "mixture", "model", "data.csv", "--json").ok().out)
    squares = sum(item["share"] * item["error"] ** 2 for item in found["sources"])
    assert found["error"] ** 2 == pytest.approx(squares)
    assert "Expected RMSE" in adame(project, "mixture", "model", "data.csv").ok().out
    ran = adame(project, "predict", "model", "data.csv", "--coverage", 0.9999, "--batch", 500)
    assert ",0.0,inf\n" in ran.ok().out  # These amounts are never negative.
    assert ran.err.count("too few training rows") == 1

    frame = pd.read_csv(project / "data.csv", dtype=str)
    frame.loc[2, "label"] = "7.5"
    frame.to_csv(project / "data.csv", index=False)
    ran = adame(project, "verify")
    assert ran.code and "example 3 of 1,300 has another label" in " ".join(
        (ran.out + ran.err).split()
    )
