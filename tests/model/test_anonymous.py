import shutil
import zipfile

import pandas as pd
import pytest

from adame.model.anonymous import anonymous
from tests.model.exported import assert_as_evaluated, evaluated
from tests.projects import adame, make_project, set_params, write_table


def contents(folder):
    for file in filter(lambda path: path.is_file(), folder.rglob("*")):
        yield file.read_bytes()
        if zipfile.is_zipfile(file):
            with zipfile.ZipFile(file) as archive:
                yield from map(archive.read, archive.namelist())


@pytest.mark.parametrize(
    "path",
    [
        "/home/ann/a.csv",
        "~ann/a.csv",
        "../../ann/a.csv",
        r"C:\Users\ann\a.csv",
        "file:///ann/a.csv",
    ],
)
def test_a_path_outside_the_project_is_cut_to_its_name(path):
    record = {"params": [path, "data/b.csv", "timm/resnet18"], "weights": {path: "hash"}}
    expected = {"params": ["a.csv", "data/b.csv", "timm/resnet18"], "weights": {"a.csv": "hash"}}
    assert anonymous(record) == expected


def test_an_export_names_no_folder_and_no_user_and_can_still_be_rebuilt(tmp_path, monkeypatch):
    user = "wilhel" + "mina"  # in two parts, so that no copy of this file holds it
    monkeypatch.setenv("LOGNAME", user)
    data = write_table(tmp_path / user / "visits.csv")
    project = make_project(tmp_path / "project", "methods=[adame]")
    set_params(project, f"data.path={data}")
    adame(evaluated(project), "export", "model", "--no-log", "--onnx").ok()
    for content in contents(project / "model"):
        assert user.encode() not in content and bytes(tmp_path) not in content
    adame(project, "trace", "model", "--into", tmp_path / "rebuilt").ok()
    assert f"{user}/visits.csv" in (tmp_path / "rebuilt" / "params.yaml").read_text()


def test_models_from_a_local_folder_leave_its_path_behind(tmp_path, monkeypatch):
    from adame.learners.frozen import hugging_face

    weights = tmp_path / "private" / "tiny-bert"
    monkeypatch.setenv("HOME", str(weights.parent))
    hugging_face.save(weights, *hugging_face.text_network("", None))
    texts = pd.DataFrame({"text": [f"{word} {n}" for n in range(20) for word in ("good", "bad")]})
    texts.assign(label=["yes", "no"] * 20).to_csv(tmp_path / "texts.csv", index=False)
    frozen = f"{{kind: frozen, model: {weights}, max_tokens: 16}}"
    tuned = f"{{kind: encoder, model: {weights}, max_tokens: 16, train: {{steps: 2}}}}"
    for family, method in ((frozen, "dfr"), (tuned, "erm")):
        settings = [f"finetune.families={{a: {family}}}", f"train_q.learner={frozen}"]
        settings += ["data.domain=none", "data.text=text", f"methods=[{method}]", "split.folds=2"]
        options = [f"--set={setting}" for setting in (*settings, "split.scheme=crossfit")]
        adame(tmp_path, "init", method, "--data", "texts.csv", *options).ok()
        project = evaluated(tmp_path / method)
        assert "model: ~/tiny-bert" in (project / "params.yaml").read_text()
        adame(project, "export", "model", "--row", method, "--no-log").ok()
        assert not any(bytes(tmp_path) in content for content in contents(project / "model"))
    shutil.rmtree(weights)
    for method in ("dfr", "erm"):
        project = tmp_path / method
        assert_as_evaluated(project, project / "model", texts, method)
