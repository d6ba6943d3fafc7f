"""`split.leave_out`, from the params to `verify`."""

import json

import numpy as np
import pytest

from adame.evaluation.predictions import load_predictions
from tests.projects import adame, copy_project, make_project, run_stages, set_params, table


@pytest.fixture(scope="module")
def each(tmp_path_factory):
    return run_stages(make_project(tmp_path_factory.mktemp("each"), "split.leave_out=each"))


def rows(project):
    return {(row["method"], row["split"]): row for row in table(project)["rows"]}


def test_each_adds_uncertified_rows_and_leaves_the_test_rows_alone(each, finished):
    found = rows(each)
    for key, row in rows(finished).items():
        assert (found[key]["domains"], found[key]["certificate"]) == (
            row["domains"],
            row["certificate"],
        )
    unseen = found["adame", "unseen"]
    assert unseen["certificate"] is None and len(unseen["domains"]) == 3
    # Each domain has a rule of its own, so only a fit that saw it could do well there.
    assert unseen["worst"]["mean"] > 0.5 > 2 * found["adame", "test"]["worst"]["mean"]
    adame(each, "verify").ok()
    assert "boost" in adame(each, "trace", unseen["id"]).ok().out


def test_a_domain_gets_the_same_answers_when_named_as_in_its_turn(each, tmp_path):
    named = copy_project(each, tmp_path / "named")
    set_params(named, "split.leave_out=[south]")
    run_stages(named, "split")
    item, every = (load_predictions(ours / "outputs/evaluate/0") for ours in (named, each))
    ours = item.splits == "unseen"
    turn = (every.splits == "unseen") & np.isin(every.rows, item.rows[ours])
    np.testing.assert_array_equal(item.predicted[:, ours], every.predicted[:, turn])
    assert ours.sum() == 160 and "south" not in rows(named)["adame", "test"]["domains"]
    assert rows(named)["adame", "test"]["certificate"] is not None
    adame(named, "verify").ok()


def test_verify_notices_a_changed_fit_that_left_a_domain_out(each, tmp_path):
    project = copy_project(each, tmp_path / "changed")
    path = project / "outputs/boost/0/unseen/1/ensembles.json"
    stored = json.loads(path.read_text())
    stored["ensembles"]["erm"]["alpha"] = [[0.0]]
    path.write_text(json.dumps(stored))
    assert adame(project, "verify").code == 1


@pytest.mark.parametrize("setting", ["methods=[expert-*]", "time_limit=60"])
def test_each_refuses_what_differs_between_its_fits(each, tmp_path, setting):
    project = copy_project(each, tmp_path / "refused")
    set_params(project, setting)
    done = adame(project, "split")
    assert done.code == 2 and "leave_out" in done.err


def test_an_unseen_rows_model_keeps_the_errors_of_its_own_sources(each, tmp_path):
    adame(each, "export", tmp_path / "model", "--row", "adame/unseen", "--no-log").ok()
    found = json.loads(adame(each, "mixture", tmp_path / "model", "data.csv", "--json").ok().out)
    tested = rows(each)["adame", "test"]["domains"]
    assert {item["name"]: item["error"] for item in found["sources"]} == pytest.approx(
        {name: item["mean"] for name, item in tested.items()}
    )
    assert "a fit that never saw it" in (tmp_path / "model" / "README.md").read_text()


@pytest.mark.slow
def test_results_with_no_split_in_common_are_not_compared(each, tmp_path):
    developed = run_stages(make_project(tmp_path / "developed", "split.develop=true"))
    ran = adame(developed, "compare", each)
    assert ran.code == 2 and "the same splits" in " ".join(ran.err.split())
