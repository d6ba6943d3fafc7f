import json
import re
import shutil
from dataclasses import replace

import pytest

from adame.evaluation.predictions import HELD_OUT_FILE, load_predictions, save_predictions
from adame.experiment.project.records import read_record, write_record
from adame.provenance.hashing import digest_files
from tests.pipeline.forgery import forge
from tests.projects import record, set_params, store, table


def edit(path, old, new):
    text = path.read_text(encoding="utf-8")
    assert old in text
    path.write_text(text.replace(old, new, 1), encoding="utf-8")


def test_an_untouched_project_holds_at_every_link_and_is_left_as_it_was(reproduced):
    lines = reproduced("adame verify").ok().out.splitlines()
    links = "data split members Q gate weights predictions table params source dvc.lock MLflow"
    assert [line.split()[:2] for line in lines[:-1]] == [["ok", link] for link in links.split()]
    assert lines[-1] == "Verified 4 rows."
    assert reproduced("git status --porcelain").out == ""


def test_a_wrong_row_or_folder_is_bad_input(reproduced, tmp_path):
    wrong = reproduced("adame verify adame/tset")
    assert (wrong.code, wrong.out) == (2, "")
    assert "Did you mean 'adame/test'" in wrong.err
    assert reproduced.cd(tmp_path)("adame verify").code == 2
    shutil.copy(reproduced / "params.yaml", tmp_path)
    unrun = reproduced.cd(tmp_path)("adame verify")
    assert (unrun.code, "adame run" in unrun.err) == (2, True)


def test_an_edited_figure_is_caught_in_every_format(sh):
    worst = table(sh.folder)["rows"][0]["worst"]["mean"]
    for name in ("table.json", "table.csv", "metrics.json", "table.md", "table.tex", "report.html"):
        path = sh / "results" / name
        before = path.read_bytes()
        exact = name.endswith((".json", ".csv"))
        edit(path, repr(worst) if exact else f"{worst:.3f}", "0.001")
        fix = sh.broken("table", name, *([] if name.endswith("html") else ["0.001"]))
        if name != "report.html":
            path.write_bytes(before)
    sh(fix).ok()
    assert "report ran outside DVC" in sh("adame verify").ok().out


def test_a_figure_is_caught_when_its_hash_is_forged_too(sh):
    worst = table(sh.folder)["rows"][0]["worst"]["mean"]
    edit(sh / "results/table.json", repr(worst), "0.001")
    forge(sh / "results")
    sh.broken("table", "majority/test worst mean as 0.001", str(worst))

    edit(sh / "outputs/evaluate/0/evaluation.json", repr(worst), "0.001")
    forge(sh / "outputs/evaluate/0")
    sh.broken("predictions", "evaluation.json", "0.001")


def test_forged_predictions_do_not_follow_from_the_weights(sh):
    folder = sh / "outputs/evaluate/0"
    predictions = load_predictions(folder)
    flattering = predictions.predicted.copy()
    flattering[predictions.index("adame")] = predictions.labels
    save_predictions(replace(predictions, predicted=flattering), folder)
    forge(folder)
    sh.broken("predictions", f"{predictions.wrong('adame').sum()} predictions of adame")


def test_forged_advice_and_held_out_predictions_are_caught(sh):
    row = table(sh.folder)["recommended"]["row"]
    edit(sh / "results/table.json", f'"row": "{row}"', '"row": "erm/test"')
    forge(sh / "results")
    sh.broken("table", "Recommended: erm/test", row)

    folder = sh / "outputs/evaluate/0"
    said = load_predictions(folder, HELD_OUT_FILE)
    said.predicted[said.index("erm")] = said.labels
    save_predictions(said, folder, HELD_OUT_FILE)
    forge(folder)
    sh.broken("predictions", "held-out predictions of erm")


def test_a_swapped_checkpoint_is_named_and_fixed_without_training(sh):
    folder = sh / "outputs/finetune/0"
    members = json.loads((folder / "members.json").read_text())["members"]
    ours, other = (
        next((folder / "models" / m["models"][0]["key"]).glob("*.safetensors"))
        for m in members[-2:]
    )
    ours.write_bytes(other.read_bytes())
    fix = sh.broken("members", f"a checkpoint of {members[-2]['name']}")
    assert fix == "dvc checkout --force outputs/finetune/0"
    sh(fix).ok()
    sh("adame verify").ok()

    ours.write_bytes(other.read_bytes())
    forged = read_record(folder)
    forged.outputs = {k: v for k, v in digest_files(folder).items() if k != "run.json"}
    write_record(forged, folder)
    sh.broken("dvc.lock", "outputs/finetune/0")
    forge(folder)
    sh.broken("members", "distill@0 was made from another output of finetune@0")


@pytest.mark.parametrize(
    ("link", "name"),
    [
        ("data", "download/examples.parquet"),
        ("split", "split/0/partition.npz"),
        ("Q", "train_q/0/gate.json"),
        ("gate", "distill/0/gate.json"),
        ("weights", "boost/0/ensembles.json"),
        ("source", "boost/0/provenance/source.zip"),
        ("weights", "boost/0/run.json"),
    ],
)
def test_the_first_damaged_link_is_the_one_named(sh, link, name):
    (sh / "outputs" / name).write_bytes(b"{}")
    (sh / "outputs/evaluate/0/predictions.npz").unlink()
    assert sh.broken(link, f"outputs/{name}").startswith("dvc checkout --force outputs/")


def test_one_changed_example_is_found_and_other_line_endings_are_not_one(sh):
    lines = (sh / "data.csv").read_text(encoding="utf-8").splitlines()
    (sh / "data.csv").write_bytes("\r\n".join(lines).encode())
    assert "but no example has" in sh("adame verify").ok().out

    lines[17] = re.sub(",(yes|no),", lambda m: ",no," if m[1] == "yes" else ",yes,", lines[17])
    (sh / "data.csv").write_bytes("\n".join(lines).encode())
    assert sh.broken("data", "example 17 of 500 has another label") == "adame run"


def test_changed_params_are_named_with_both_values(sh):
    set_params(sh.folder, "boost.rounds=3")
    assert sh.broken("params", "boost@0", "boost.rounds=2 (now 3)") == "adame run"
    set_params(sh.folder, "boost.rounds=2", "replicates=[0, 1]")
    sh.broken("params", "replicates=[0] (now [0, 1])")


@pytest.mark.slow
def test_an_edited_or_conflicted_lock_is_caught_and_fixed(sh):
    lock = (sh / "dvc.lock").read_text()
    locked = re.search(r"path: outputs/split/0\s+hash: md5\s+md5: (\w+)", lock)[1]
    (sh / "dvc.lock").write_text(f"<<<<<<< HEAD\n{lock}")
    sh.broken("dvc.lock", "cannot be read")
    (sh / "dvc.lock").write_text(lock.replace(locked, "f" * 32, 1))
    sh(sh.broken("dvc.lock", "outputs/split/0", locked)).ok()
    sh("adame verify").ok()


def test_a_deleted_run_or_an_edited_metric_is_caught_and_fixed(sh):
    client, row = store(sh.folder).client, table(sh.folder)["rows"][0]
    client.delete_run(row["runs"][0])
    fix = sh.broken("MLflow", row["runs"][0], "deleted")
    assert sh("adame verify adame").ok().out.endswith("Verified adame/test.\n")
    sh(fix).ok()

    client.log_metric(row["runs"][0], "test/worst_error", 0.001, step=3)
    sh(sh.broken("MLflow", "test/worst_error as 0.001")).ok()
    sh("adame verify").ok()
    assert client.get_run(row["runs"][0]).data.metrics["test/worst_error"] == row["worst"]["mean"]

    client.set_tag(record(sh.folder, "boost").run.id, "adame.content_hash", "0")
    sh("adame sync").ok()  # which must not make the store agree with outputs that may be forged
    assert "dvc repro --force" in sh.broken("MLflow", "adame.content_hash=0")


@pytest.mark.parametrize("name", ["results/table.json", "outputs/download/run.json"])
def test_a_file_of_a_later_release_is_told_from_a_damaged_one(sh, name):
    folder = sh.folder.rename(sh.folder.with_name("Upgrade"))  # the word in a path decides nothing
    sh = sh.cd(folder)
    edit(sh / name, '"format": 1', '"format": 99')
    later = sh("adame verify")
    assert (later.code, "has format 99" in later.err) == (2, True)
    (sh / name).write_text("{")
    sh.broken("table" if name.startswith("results") else "data", name, "damaged")
