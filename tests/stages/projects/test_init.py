import shutil

import pytest
from adame_stages.cli import invoke

from adame.experiment.params.recipes import all_recipes
from adame.experiment.params.sections import read_params
from adame.experiment.project.creating import settle
from adame.experiment.project.layout import Project
from tests.projects import adame, dvc, shell, write_table


def test_a_new_project_is_a_clean_git_repository_with_analytics_off(tmp_path):
    adame(tmp_path, "init", "my project").ok()
    project = tmp_path / "my project"
    assert shell(project, "git", "status", "--porcelain").ok().out == ""
    assert "params.yaml" in shell(project, "git", "ls-tree", "HEAD").ok().out
    assert "core.analytics=false" in dvc(project, "config", "--list").ok().out


def test_the_data_chooses_the_recipe_and_is_described(tmp_path):
    write_table(tmp_path / "in" / "rows.csv")
    said = adame(tmp_path, "init", "p", "--data", "in/rows.csv").ok().out
    assert "500 rows" in said
    params = read_params(tmp_path / "p" / "params.yaml")
    assert (params.recipe, params.data.path) == ("tabular", "../in/rows.csv")


def test_a_project_beside_its_data_keeps_the_folders_files(tmp_path):
    write_table(tmp_path / "rows.csv")
    (tmp_path / ".gitignore").write_text("mine")
    adame(tmp_path, "init", ".", "--data", "rows.csv").ok()
    assert read_params(tmp_path / "params.yaml").data.path == "rows.csv"
    assert "\nmine\n/" in (tmp_path / ".gitignore").read_text()


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (["--recipe", "digit"], "digits"),
        (["--recipe", "tabular"], "--data"),
        (["--data", "gone.csv"], "gone.csv"),
        (["--data", "rows.csv", "--set", "data.label=outcome"], "outcome"),
        (["--data", "rows.csv", "--set", "data.lable=a"], "data.label"),
        (["--data", "rows.csv", "--recipe", "digits"], "--recipe tabular"),
        (["--data", "rows.csv", "--set", "methods=[expert-nort]"], "expert-north"),
        (["--set", "boost.flor=1"], "boost.floor"),
    ],
)
def test_bad_input_leaves_no_project(tmp_path, options, said):
    write_table(tmp_path / "rows.csv")
    done = adame(tmp_path, "init", "p", *options)
    assert done.code == 2
    assert said in done.err
    assert not (tmp_path / "p").exists()


@pytest.mark.parametrize("name", ["params.yaml", "results/mine.txt"])
def test_init_replaces_nothing(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    assert adame(tmp_path, "init", ".").code == 2
    assert (tmp_path / name).read_text() == "mine"


def test_dvc_works_without_git_and_with_it_again(tmp_path):
    adame(tmp_path, "init", "p").ok()
    project = tmp_path / "p"
    shutil.move(project / ".git", tmp_path / "kept")
    settle(Project.at(project))
    dvc(project, "repro", "fingerprint").ok()
    shutil.move(tmp_path / "kept", project / ".git")
    settle(Project.at(project))
    assert "no_scm" not in (project / ".dvc" / "config.local").read_text()


def test_recipes_lists_each_one(tmp_path):
    listed = adame(tmp_path, "recipes").ok().out.split()
    assert {recipe.name for recipe in all_recipes()} <= set(listed)


@pytest.mark.parametrize(
    ("has_gpu", "settings", "scheme"),
    [
        (False, [], "crossfit"),
        (True, [], "mixed"),
        (True, ["split.scheme=crossfit"], "crossfit"),
        (True, ["finetune.families.tuned=null"], "crossfit"),
        pytest.param(False, ["time_limit=100000"], "mixed", marks=pytest.mark.slow),
        pytest.param(True, ["time_limit=0.01"], "crossfit", marks=pytest.mark.slow),
    ],
)
def test_whether_a_trunk_is_fine_tuned_is_kept_in_the_params(
    tmp_path, monkeypatch, has_gpu, settings, scheme
):
    monkeypatch.setattr("adame.experiment.planning.forecast.gpu", lambda: has_gpu or None)
    rows = (f"{'good' if n % 4 < 2 else 'bad'} one {n},{n % 4 < 2},d{n % 2}\n" for n in range(200))
    (tmp_path / "rows.csv").write_text("text,label,domain\n" + "".join(rows))
    options = [word for item in ["smoke=true", *settings] for word in ("--set", item)]
    assert not invoke(["init", str(tmp_path / "p"), "--data", str(tmp_path / "rows.csv"), *options])
    assert read_params(tmp_path / "p" / "params.yaml").split.scheme == scheme
