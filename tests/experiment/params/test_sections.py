import getpass

import pytest

from adame.data.sources.locations import locate
from adame.experiment.params.recipes import find_recipe
from adame.experiment.params.sections import parse_params, read_params, relative
from adame.experiment.params.yaml_file import with_models_from_home
from tests.projects import adame, all_runs, make_project, run_stages, set_params, shell


@pytest.mark.parametrize(
    ("project", "data", "spelt"),
    [
        ("ann/p", "ann/p/in/rows.csv", "in/rows.csv"),
        ("ann/p", "ann/rows.csv", "../rows.csv"),
        ("ann/p", "shared/*.csv", "../../shared/*.csv"),
        ("scratch/p", "ann/rows.csv", "~/rows.csv"),
        ("ann/p", "ann/p/~$rows.csv", "./~$rows.csv"),
    ],
)
def test_a_path_names_no_machine_and_no_user(tmp_path, monkeypatch, project, data, spelt):
    monkeypatch.setenv("HOME", str(tmp_path / "ann"))
    assert relative(tmp_path / data, tmp_path / project) == spelt
    assert locate(spelt, tmp_path / project).resolve() == tmp_path / data


@pytest.mark.parametrize(
    ("line", "is_ours"),
    [
        ("train_q: {learner: {kind: frozen, model: '%s'}}  # mine", True),
        ("set: {finetune.families.a.model: %s}", True),
        ("methods: [{name: A, method: erm, search: {a.model: [x, %s]}}]", True),
        ("methods: [{name: A, method: 'mine:fit', params: {model: %s}}]", False),
        ("a: {kind: 'mine:Mine', params: {model: %s}}", False),
        ("data: {classes: [%s]}", False),
    ],
)
def test_a_models_folder_names_no_user(monkeypatch, line, is_ours):
    monkeypatch.setenv("HOME", "/users/ann")
    spelt = "~/bert" if is_ours else "/users/ann/bert"
    assert with_models_from_home(line % "/users/ann/bert") == line % spelt


def test_a_link_in_the_project_is_kept(tmp_path):
    for name in ("p", "disk"):
        (tmp_path / name).mkdir()
    (tmp_path / "p" / "data").symlink_to(tmp_path / "disk")
    assert relative(tmp_path / "p" / "data" / "rows.csv", tmp_path / "p") == "data/rows.csv"


def test_results_hold_no_path_and_no_user_and_the_store_knows_who_ran(tmp_path, monkeypatch):
    monkeypatch.setattr(getpass, "getuser", lambda: "ann-smith")
    project = make_project(tmp_path / "project")
    set_params(project, f"data.path={project / 'data.csv'}")
    run_stages(project)
    shell(project, "git", "add", "--all").ok()
    for secret, files in {str(tmp_path): ["params.yaml"], "ann-smith": []}.items():
        assert shell(project, "git", "grep", "--cached", "-lF", secret).out.split() == files
    assert {run.data.tags["mlflow.user"] for run in all_runs(project)} == {"ann-smith"}


def test_run_spells_the_params_as_git_and_dvc_need_them(tmp_path, monkeypatch):
    project = make_project(tmp_path / "project")
    file = project / "params.yaml"
    edited = file.read_text().replace("path: data.csv", f"path: {project / 'data.csv'}")
    file.write_text(edited.replace("leave_out: []", "leave_out: [2024-03-01]"))
    monkeypatch.setattr("adame_stages.projects.run._repro", lambda *_: 1)
    assert "data.path is now data.csv" in adame(project, "run").err
    assert read_params(file).data.path == "data.csv"
    assert "leave_out: ['2024-03-01']" in file.read_text()


def test_a_project_that_names_a_retired_key_still_opens():
    text = find_recipe("tabular").text
    stored = text.replace("baselines:\n", "baselines:\n  student_copies: 2\n")
    assert stored != text and parse_params(stored) == parse_params(text)
