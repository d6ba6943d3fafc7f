"""A row made with uncommitted code is traced to that code, and trained again with it."""

import json
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import adame_stages
import pytest

import adame
from adame.experiment.audit.rebuilding import judge, tolerance
from adame.experiment.params.sections import read_params
from adame.experiment.reporting.formats import load_table
from adame.experiment.reporting.replicates import load_replicate
from tests.pipeline.forgery import forge
from tests.projects import copy_project, table

_STAGES = "from adame_stages.cli import invoke as i; exit(i(['boost']) or i(['evaluate']))"


@pytest.fixture(scope="module")
def patched(reproduced, tmp_path_factory):
    """Its last stages ran with a copy of the source that swaps the gates. The copy is gone."""
    folder = tmp_path_factory.mktemp("patched")
    for package in (adame, adame_stages):
        shutil.copytree(Path(package.__file__).parent, folder / "source" / package.__name__)
    with (folder / "source/adame/evaluation/summary.py").open("a") as file:
        file.write("# An uncommitted thought.\n")
    with (folder / "source/adame_stages/boost.py").open("a") as file:
        file.write(
            "\n\nimport dataclasses\n"
            "save = save_ensembles\n"
            "save_ensembles = lambda found, folder: save(\n"
            "    {k: dataclasses.replace(v, alpha=v.alpha[::-1]) for k, v in found.items()},\n"
            "    folder)\n"
        )
    sh = reproduced.cd(copy_project(reproduced.folder, folder / "project"))
    sh(f'{sys.executable} -P -c "{_STAGES}"', PYTHONPATH=str(folder / "source")).ok()
    shutil.rmtree(folder / "source")
    sh("adame report").ok()
    return sh


def test_retraining_uses_the_stored_source_and_no_cache_and_is_exact(patched, reproduced):
    ours, theirs = (table(sh.folder)["rows"][-1]["average"]["mean"] for sh in (patched, reproduced))
    assert ours > theirs
    before = (patched / "mlflow.db").read_bytes()

    ran = patched(
        "adame verify adame/test --retrain", ADAME_CACHE=str(patched / ".adame/cache")
    ).ok()
    assert "The installed code is not the code that ran" in ran.out
    assert "5 stages wrote the same bytes again" in ran.out
    assert "0 of 150 predictions differ" in ran.out
    assert "Trained linear, fold 0" in ran.err
    assert (patched / "mlflow.db").read_bytes() == before
    assert not list((patched / ".adame").glob("retrain-*"))


def test_the_uncommitted_source_can_be_unpacked_and_compared(patched, tmp_path):
    ran = patched(f"adame trace adame/test --into '{tmp_path}/a copy'").ok()
    assert f"(cd '{tmp_path}/a copy' && PYTHONPATH=\"$PWD/source\" adame run)" in ran.out
    assert "v.alpha[::-1]" in (tmp_path / "a copy/source/adame_stages/boost.py").read_text()
    path = read_params(tmp_path / "a copy/params.yaml").data.path
    assert path.startswith("../") and (tmp_path / "a copy" / path).samefile(patched / "data.csv")
    assert patched(f"adame trace adame/test --into '{tmp_path}/a copy'").code == 2

    found = patched.json("adame compare HEAD --diff")
    assert found["code"] == ["adame/evaluation/summary.py", "stages/boost.py"]
    assert "+# An uncommitted thought." in found["diff"]
    assert found["overall"]["average"]["b_less_a"]["low"] > 0


@pytest.mark.slow
def test_weights_that_training_does_not_give_pass_every_hash_but_not_retraining(sh):
    path = sh / "outputs/boost/0/ensembles.json"
    content = json.loads(path.read_text(encoding="utf-8"))
    mine = content["ensembles"]["adame"]
    mine["alpha"] = mine["alpha"][::-1]
    path.write_text(json.dumps(content), encoding="utf-8")
    forge(path.parent)
    sh("rm mlflow.db && adame evaluate && adame report").ok()
    (sh / "data.csv").unlink()  # as in a clone that has only the outputs
    sh.broken(
        "retrained", "adame/test", "on this CPU none may", line="adame verify adame --retrain"
    )


def test_on_another_machine_errors_may_move_within_the_tolerance(reproduced, patched):
    [row] = load_table(reproduced / "results").select("adame/test")
    stored, far = (load_replicate(sh / "outputs/evaluate/0") for sh in (reproduced, patched))
    predicted = stored.predictions.predicted.copy()
    predicted[:, 0] = 1 - predicted[:, 0]
    near = replace(stored, predictions=replace(stored.predictions, predicted=predicted))
    assert [judge(row, stored, item, exact=True)[0] for item in (stored, near)] == [True, False]
    assert [judge(row, stored, item, exact=False)[0] for item in (near, far)] == [True, False]
    assert tolerance(0.1, 400) == pytest.approx(0.04)
