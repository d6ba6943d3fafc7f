"""Dated rows, from `init` to an exported model."""

import numpy as np
import pandas as pd
import pytest

from tests.projects import SMALL, adame, run_stages, table


def write_dated(path, n=900):
    """The label turns against `a` in the last 100 days. One site closes, and two open late."""
    rng, day = np.random.default_rng(0), np.arange(n) * 360 // n
    a, b = rng.normal(size=(2, n)).round(3)
    sites = np.where(rng.random(n) < 0.5, "steady", "closed")
    for first, name in ((120, "steady"), (215, "late"), (330, "newest")):
        sites = np.where(
            (sites != "steady") & (day >= first) | (rng.random(n) < 0.4) & (day >= first),
            name,
            sites,
        )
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
    started(
        folder,
        "data.time=seen on",
        "split.folds=3",
        "methods=[erm, group-dro, adanet, q-ensemble, adame]",
    ).ok()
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


def test_it_is_verified_and_traced(dated):
    adame(dated, "verify").ok()
    adame(dated, "trace", "adame/test").ok()
