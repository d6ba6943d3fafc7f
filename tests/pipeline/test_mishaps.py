"""What happens to real projects. Each ends with the right table, and with `verify` passing."""

import shutil
import zipfile

import pytest

from tests.projects import all_runs, figures, record, set_params, store, table

AWKWARD = "Mes données (été) #2, 100%"


def test_a_moved_project_keeps_its_runs_and_their_artifacts(sh, reproduced, tmp_path):
    moved = sh.cd(sh.folder.rename(tmp_path / AWKWARD))
    assert "Running stage 'boost@0'" not in moved("adame run --verbose").ok().err
    moved("adame verify").ok()
    assert table(moved.folder) == table(reproduced.folder)
    run, client = record(moved.folder, "evaluate").run.id, store(moved.folder).client
    assert client.get_run(run).info.artifact_uri.startswith(moved.folder.as_uri())
    assert "evaluation.json" in [item.path for item in client.list_artifacts(run)]


@pytest.mark.slow
def test_a_zip_with_no_git_gives_the_same_table(reproduced, tmp_path):
    reproduced(f"git archive --output {tmp_path}/project.zip HEAD").ok()
    with zipfile.ZipFile(tmp_path / "project.zip") as archive:
        archive.extractall(tmp_path / AWKWARD)
    sh = reproduced.cd(tmp_path / AWKWARD)
    shutil.copy(reproduced.folder / "data.csv", sh.folder)  # git holds no data
    sh(sh.broken("data", "outputs/download is missing")).ok()
    sh("adame verify").ok()
    assert figures(sh.folder) == figures(reproduced.folder)
    assert "no commit" in sh("adame trace adame").ok().out
    assert sh("adame compare HEAD").code == 2


def test_a_deleted_store_is_rebuilt_with_the_same_run_ids(sh):
    before = table(sh.folder)
    (sh / "mlflow.db").unlink()
    shutil.rmtree(sh / "mlartifacts")
    assert "adame sync" in sh("adame trace adame").ok().out
    assert sh.broken("MLflow", "mlflow.db is missing") == "adame sync"
    assert "Trained" not in sh("dvc repro").ok().err
    sh("adame verify").ok()
    assert table(sh.folder) == before
    for row in before["rows"]:
        run = store(sh.folder).client.get_run(row["runs"][0])
        assert run.data.metrics["test/worst_error"] == row["worst"]["mean"]


def test_a_damaged_store_stops_no_stage_and_says_what_to_do(sh):
    (sh / "mlflow.db").write_bytes(b"not a database" * 100)
    assert "move it away" in sh("adame report").ok().err
    sh(sh.broken("MLflow", "move it away")).ok()
    sh("adame verify").ok()


def test_a_deleted_experiment_is_restored_by_the_next_stage(sh):
    client = store(sh.folder).client
    client.delete_experiment(client.get_experiment_by_name("adame-tabular").experiment_id)
    sh.broken("MLflow", "has been deleted")
    sh("adame evaluate").ok()
    sh(sh.broken("table", "may have run again")).ok()
    sh("adame verify").ok()


@pytest.mark.slow
def test_removed_replicates_and_methods_leave_nothing_and_come_back_from_the_run_cache(sh):
    before = table(sh.folder)
    sh("adame run --set 'replicates=[0, 1]' && adame verify").ok()
    assert [len(row["runs"]) for row in table(sh.folder)["rows"]] == [2] * 4

    set_params(sh.folder, "replicates=[1]", "methods=[q-ensemble, adame]")
    sh(sh.broken("params", "methods")).ok()
    sh("adame verify").ok()
    rows = table(sh.folder)["rows"]
    assert [(row["id"], len(row["runs"])) for row in rows] == [
        ("majority/test", 1),
        ("q-ensemble/test", 1),
        ("adame/test", 1),
    ]
    assert not list((sh / "outputs").glob("*/0"))
    assert "erm" not in (sh / "results/table.csv").read_text()
    assert sh("adame trace erm/test").code == 2

    (sh / "mlflow.db").unlink()
    log = (
        sh("adame run -v --set 'replicates=[0]' --set 'methods=[erm, q-ensemble, adame]'").ok().err
    )
    assert "Stage 'finetune@0' is cached" in log
    sh("adame verify").ok()
    assert table(sh.folder) == before


KILLS = {
    "download": "os.rename */mlflow.db.new",  # while the store is being created
    "split": "os.rename */.partial/split@0",  # whole, but not yet in place
    "finetune": "open */.partial/finetune@0/scores/1-*",  # half written
    "train-q": "open */mlartifacts/*",  # in place, and half logged
    "distill": "open */.partial/distill@0/*gate.json",
    "boost": "os.rename */.adame/cache/*",  # while it trains
    "evaluate": "open */outputs/evaluate/0/predictions.npz",
    "sync": "open */outputs/sync/*",
    "report": "open */.partial/report/table.md",
}


@pytest.mark.slow
def test_each_stage_in_turn_is_killed(reproduced, tmp_path):
    sh = reproduced.cd(tmp_path / "project")
    reproduced(f"git clone --quiet . {sh.folder} && cp data.csv {sh.folder}").ok()
    for stage, moment in KILLS.items():
        ran = sh("dvc repro", KILL_AT=f"{stage} {moment}")
        assert f"stage.sh {stage}" in ran.err.strip().splitlines()[-1], ran.out + ran.err
        assert "exited with 137" in ran.err
        if stage == "finetune":
            assert "Trained" in ran.err
            sh.broken("members", "outputs/finetune/0 is missing")
        if stage == "train-q":
            assert "Trained linear" not in ran.err  # the killed stage's models were kept
    sh("dvc repro && adame verify").ok()
    assert figures(sh.folder) == figures(reproduced.folder)

    runs = all_runs(sh.folder)
    assert {run.info.status for run in runs} == {"FINISHED", "KILLED"}
    killed = {run.data.tags["adame.stage"] for run in runs if run.info.status == "KILLED"}
    # The others had no run yet, or had finished their work.
    assert killed == {"split", "finetune", "distill", "boost", "report"}
    assert "??" not in sh("git status --porcelain").out
    assert not list((sh / ".adame/open").glob("*/run.json"))
    assert not [path for path in (sh / "outputs/.partial").iterdir() if path.is_dir()]
