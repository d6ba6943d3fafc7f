"""The benchmark command, and the page that is made from its committed results."""

import json
from importlib import import_module
from pathlib import Path

import pytest

from adame.experiment.params.recipes import find_recipe
from adame.experiment.params.sections import parse_params, read_params
from adame.experiment.params.yaml_file import parse_settings, with_values
from tests.projects import SMALL, write_table

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"


@pytest.fixture
def tables(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    return import_module("tables")


def test_the_page_shows_the_committed_results(tables):
    page = import_module("tables_page")
    for path in page.PAGES:
        text = path.read_text(encoding="utf-8")
        assert page.rewritten(text) == text, "run benchmarks/tables_page.py"
        assert page.figure(page.rows("4v9")["adame"]["worst"]["mean"]) in text


def test_the_committed_results_are_those_of_the_recipes_as_they_stand(tables):
    folders = sorted(tables.RESULTS.glob("*/"))
    assert folders
    for folder in folders:
        stored = read_params(folder / "params.yaml")
        recipe = find_recipe(tables.TASKS[folder.name.partition("+")[0]].recipe)
        values = [*parse_settings(tables.settings_of(folder.name)), ("data.path", stored.data.path)]
        assert parse_params(with_values(recipe.text, values)) == stored, folder.name


@pytest.mark.slow
def test_an_ablation_is_built_with_its_task_and_compared_with_it(tables, tmp_path, monkeypatch):
    write_table(tmp_path / "toy.csv")
    monkeypatch.setitem(tables.TASKS, "4v9", tables.Task("tabular", "toy.csv", SMALL))
    monkeypatch.setenv("ADAME_CACHE", str(tmp_path / "cache"))
    folders = ["--data", tmp_path, "--work", tmp_path / "work", "--results", tmp_path / "kept"]
    monkeypatch.setattr("sys.argv", ["tables", *map(str, folders), "--one-process", "4v9+hold*"])
    tables.main()

    def kept(name, file):
        return json.loads((tmp_path / "kept" / name / file).read_text())

    base, ablated = (kept(name, "table.json")["rows"][-1] for name in ("4v9", "4v9+holdout"))
    change = kept("4v9+holdout", "measured.json")["less_recipe"]["worst"]["mean"]
    assert change == pytest.approx(ablated["worst"]["mean"] - base["worst"]["mean"])
    params = read_params(tmp_path / "kept" / "4v9+holdout" / "params.yaml")
    assert (params.split.scheme, params.data.path) == ("holdout", "toy.csv")
