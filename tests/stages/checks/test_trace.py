import shutil

from tests.projects import record, store, table

CHAIN = ["evaluate@0", "boost@0", "distill@0", "train_q@0", "finetune@0", "split@0", "download"]


def run_ids(traced):
    return {link["stage"]: link["run"]["id"] for link in traced["replicates"][0]["links"]}


def test_a_row_leads_back_to_the_data_through_runs_that_the_store_has(reproduced):
    row, traced = table(reproduced.folder)["rows"][-1], reproduced.json("adame trace adame/test")
    chain = traced["replicates"][0]
    assert list(run_ids(traced)) == CHAIN
    assert [chain["run"]["id"]] == row["runs"]
    assert chain["errors"] == {"test": row["worst"]["mean"]}
    assert "linear/north" in chain["members"]
    assert traced["params"]["boost.rounds"] == 2
    assert all(traced[key] == row[key] for key in ("data_hash", "params_hash", "code_hash"))

    client, shown = store(reproduced.folder).client, reproduced("adame trace adame").ok().out
    for link in chain["links"]:
        run = client.get_run(link["run"]["id"])
        assert run.data.tags["adame.content_hash"] == link["content_hash"]
        assert f"/#/experiments/{run.info.experiment_id}/runs/{run.info.run_id}" in shown
    assert reproduced("git rev-parse --short=12 HEAD~").out.strip() in shown
    assert "adame trace adame/test --into rebuilt" in shown


def test_a_run_is_traced_from_the_store_once_its_outputs_are_gone(sh):
    whole = sh.json("adame trace erm/test")
    finetune = record(sh.folder, "finetune").run.id
    shutil.rmtree(sh / "outputs")
    assert sh.json("adame trace erm/test") == whole

    shutil.rmtree(sh / "results")
    by_link = sh.json(f"adame trace '{whole['replicates'][0]['run']['url']}'")
    assert (by_link["method"], by_link["replicates"]) == ("erm", whole["replicates"])
    assert list(run_ids(sh.json(f"adame trace {finetune}"))) == CHAIN[-3:]


def test_an_exported_model_is_traced_away_from_its_project(sh, tmp_path):
    sh(f"adame export {tmp_path}/elsewhere/model --no-log").ok()
    elsewhere = sh.cd(tmp_path / "elsewhere")
    traced = elsewhere.json("adame trace model")
    assert run_ids(traced) == run_ids(sh.json("adame trace adame/test"))
    assert traced["replicates"][0]["run"]["url"] is None
    assert [path.name for path in elsewhere.folder.iterdir()] == ["model"]

    refused = elsewhere("adame trace model --into rebuilt")
    assert (refused.code, "MLFLOW_TRACKING_URI" in refused.err) == (2, True)
    elsewhere(
        "adame trace model --into rebuilt", MLFLOW_TRACKING_URI=f"sqlite:///{sh / 'mlflow.db'}"
    ).ok()
    assert (elsewhere / "rebuilt/source/adame/provenance/source.py").exists()


def test_what_names_nothing_is_bad_input(reproduced):
    for name, hint in {
        "adame/tset": "Did you mean 'adame/test'",
        "0" * 32: "There is no run",
        "results": "is not a model",
    }.items():
        ran = reproduced(f"adame trace {name}")
        assert (ran.code, ran.out, hint in ran.err) == (2, "", True), ran.err
