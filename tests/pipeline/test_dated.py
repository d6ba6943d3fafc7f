"""Dated rows, from `init` to an exported model."""

import json

import numpy as np
import pandas as pd
import pytest

from adame import assess, load
from adame.data.store import load_partition
from tests.projects import SMALL, adame, run_stages, table

N = 900


def write_dated(path):
    """The label turns against `a` in the last 100 days. One site closes, and two open late."""
    rng, day = np.random.default_rng(0), np.arange(N) * 360 // N
    a, b = rng.normal(size=(2, N)).round(3)
    other = np.select([day < 120, day < 215, day < 330], ["closed", "steady", "late"], "newest")
    sites = np.where(rng.random(N) < 0.5, "steady", other)
    dates = (pd.Timestamp("2023-01-01") + pd.to_timedelta(day, "D")).strftime("%d/%m/%Y")
    labels = np.where((a > 0) == (day < 260), "yes", "no")
    frame = pd.DataFrame({"Seen on": dates, "a": a, "b": b, "domain": sites, "label": labels})
    path.parent.mkdir(exist_ok=True)
    frame.sample(frac=1, random_state=0).to_csv(path, index=False)
    return path


def started(folder, *settings):
    options = [word for setting in (*SMALL, *settings) for word in ("--set", setting)]
    data = write_dated(folder / "data.csv")
    return adame(folder.parent, "init", folder, "--data", data, *options)


@pytest.fixture(scope="module")
def dated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dated") / "project"
    methods = "methods=[{name: firm, method: erm, params: {penalty: 1000000}}, adame]"
    assert "'seen on' dates the rows" in started(folder, "split.folds=3", methods).ok().out
    return run_stages(folder)


def test_the_table_gives_the_error_of_later_rows_by_period_and_no_certificate(dated):
    row = table(dated)["rows"][-1]
    assert row["worst"]["mean"] > 0.8 and row["certificate"] is None
    assert [period["name"] for period in row["periods"]] == [f"2023-{m:02}" for m in range(9, 13)]
    assert "newest" not in row["periods"][0]["domains"]
    for name, whole in row["domains"].items():
        parts = [period["domains"][name] for period in row["periods"] if name in period["domains"]]
        assert sum(part["n"] for part in parts) == whole["n"]
    for page in ("report.html", "table.md"):
        assert "by period" in (dated / "results" / page).read_text()


def test_the_export_learns_the_newest_rows_and_says_whose_figures_it_has(dated, tmp_path):
    adame(dated, "export", tmp_path / "all", "--no-log").ok()
    adame(dated, "export", tmp_path / "tested", "--no-log", "--no-refit").ok()
    card = (tmp_path / "all" / "README.md").read_text()
    assert "refitted on all 900 rows, from 2023-01-01 to 2023-12-26" in card
    assert "fitted on 630 rows, from 2023-01-01 to 2023-09-09" in card
    assert "refitted" not in (tmp_path / "tested" / "README.md").read_text()

    rows = pd.read_csv(dated / "data.csv")
    rows = rows[pd.to_datetime(rows["Seen on"], dayfirst=True) > "2023-09-09"]
    whole, tested = (load(tmp_path / name).predict_frame(rows) for name in ("all", "tested"))
    assert "gate_newest" in whole and "gate_newest" not in tested
    wrong = [(said.prediction.to_numpy() != rows.label).mean() for said in (whole, tested)]
    assert wrong[0] < wrong[1] == pytest.approx(table(dated)["rows"][-1]["average"]["mean"])
    last_day = rows[rows["Seen on"] == "26/12/2023"]
    assert "up to 2023-12-26" in assess(last_day, tmp_path / "all", log=False).table.warnings[0]
    assert not assess(rows, tmp_path / "tested", log=False).table.warnings
    adame(dated, "trace", tmp_path / "all").ok()
    adame(dated, "verify").ok()


def test_another_row_is_refitted_with_its_own_params(dated, tmp_path):
    adame(dated, "export", tmp_path / "firm", "--no-log", "--row", "firm").ok()
    manifest = json.loads((tmp_path / "firm" / "manifest.json").read_text())
    assert manifest["provenance"]["refit"]["exported"]["rows"] == N and manifest["calibration"]
    said = load(tmp_path / "firm").predict_frame(dated / "data.csv")
    assert said.probability_yes.std() < 0.01


def test_none_keeps_the_random_split(tmp_path):
    folder = tmp_path / "project"
    assert "dates the rows" not in started(folder, "data.time=none").ok().out
    for stage in ("download", "split"):
        adame(folder, stage).ok()
    assert not load_partition(folder / "outputs" / "split" / "0").by_time


@pytest.mark.parametrize(
    ("setting", "named"), [("data.time=seen", "Did you mean"), ("data.time=domain", "is no time")]
)
def test_a_column_that_cannot_be_the_time_leaves_no_project(tmp_path, setting, named):
    ran = started(tmp_path / "project", setting)
    assert ran.code == 2 and named in " ".join(ran.err.split())
    assert not (tmp_path / "project" / "params.yaml").exists()
