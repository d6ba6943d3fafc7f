"""A command that meets a damaged file names it, and a fix that works."""

import re
import shutil

import pytest

from tests.projects import adame, figures

HARMS = {
    "cut": lambda content: content[: len(content) // 2],
    "emptied": lambda content: b"",
    "garbled": lambda content: content[:20] + b"\xff\x00" * 8 + content[36:],
    "deleted": None,
}
EXPORT = "export model --no-log"


def harm(folder, pattern, how):
    file = min(path for path in folder.glob(pattern) if path.is_file())
    content = file.read_bytes()
    file.unlink()  # it may be linked to a cache
    if HARMS[how]:
        file.write_bytes(HARMS[how](content))
    return file, content


def advice(ran, file):
    """The first command in a message, which must name the file."""
    said = ran.out + ran.err
    assert file.name in said and "Traceback" not in said, said
    found = re.search(r"To fix it: (.*)", said) or re.search(r"`(.*?)`", said)
    assert found, said
    return found[1]


@pytest.mark.parametrize("how", HARMS)
def test_no_output_is_read_once_it_is_damaged(project, how):
    kinds = {(f.parts[len(project.parts) + 1], f.suffix): f for f in project.glob("outputs/**/*.*")}
    kinds = {kind: f for kind, f in kinds.items() if f.is_file() and kind[0] != ".partial"}
    assert {suffix for _, suffix in kinds} >= {".npy", ".npz", ".parquet", ".safetensors", ".json"}
    for (stage, _), path in kinds.items():
        file, content = harm(path.parent, path.name, how)
        for command in (EXPORT, "report" if stage == "evaluate" else "evaluate"):
            ran = adame(project, *command.split())
            assert ran.code == 2 and "`adame run`" in ran.err, (file, ran.err)
            assert file.name in ran.err or (file.name, how) == ("run.json", "deleted")
        file.write_bytes(content)


FOLLOWED = [
    ("outputs/finetune/0/scores/0-fit.npy", "cut", EXPORT),
    ("mlflow.db", "cut", "verify"),
]
MORE = [
    ("outputs/finetune/0/models/*/*.safetensors", "boost"),
    ("outputs/download/inputs.parquet", "finetune"),
    ("outputs/boost/0/run.json", EXPORT),
    ("outputs/evaluate/0/predictions.npz", "verify"),
    ("results/table.json", "trace adame"),
    ("results/run.json", "compare workspace workspace"),
    ("mlflow.db", "sync"),
    ("mlflow.db", "trace adame"),
    ("dvc.lock", "verify"),
]


@pytest.mark.parametrize(
    ("pattern", "how", "command"),
    FOLLOWED
    + [
        pytest.param(pattern, how, command, marks=pytest.mark.slow)
        for pattern, command in MORE
        for how in ("cut", "garbled")
    ],
)
def test_the_advice_works(sh, reproduced, pattern, how, command):
    file, _ = harm(sh.folder, pattern, how)
    sh(advice(sh(f"adame {command}"), file)).ok()
    sh(f"adame {command}").ok()
    assert figures(sh.folder) == figures(reproduced.folder)


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("dvc.yaml", "run"),
        pytest.param("stage.sh", "run", marks=pytest.mark.slow),
        pytest.param(".dvc/config", "compare HEAD workspace", marks=pytest.mark.slow),
    ],
)
def test_a_cut_file_of_the_pipeline_is_written_again(sh, name, command):
    file, content = harm(sh.folder, name, "cut")
    assert "adame run" in advice(sh(f"adame {command}"), file)
    file.unlink()
    sh("adame run").ok()
    assert file.read_bytes() == content


@pytest.mark.slow
def test_a_damaged_copy_in_dvcs_cache_is_not_put_back(sh):
    file, content = harm(sh.folder, "outputs/boost/0/rounds.json", "cut")
    [copy] = (f for f in sh.folder.glob(".dvc/cache/files/*/*/*") if f.read_bytes() == content)
    harm(copy.parent, copy.name, "cut")
    copy.chmod(0o444)  # as DVC keeps it, and then trusts it
    sh(advice(sh("adame verify"), file)).ok()
    sh("adame verify").ok()


@pytest.mark.parametrize("how", HARMS)
@pytest.mark.parametrize("name", ["manifest.json", "models.zip", "reference.json"])
def test_a_damaged_export_is_named_and_replaced(finished, exported, tmp_path, name, how):
    model = shutil.copytree(exported, tmp_path / "model")
    harm(model, name, how)
    for command in ("predict", "mixture"):
        ran = adame(finished, command, model, "data.csv")
        assert ran.code == 2 and name in ran.err and "export it again" in ran.err
    if how == "deleted" and name != "manifest.json":  # which alone shows that the folder is ours
        adame(finished, "export", model, "--no-log").ok()


@pytest.fixture(scope="module")
def exported(finished, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported") / "model"
    adame(finished, "export", folder, "--no-log").ok()
    return folder


def test_damage_to_what_only_saves_time_costs_only_time(project):
    before = figures(project)
    for file in [path for path in (project / ".adame").rglob("*") if path.is_file()]:
        harm(file.parent, file.name, "garbled" if file.suffix != ".json" else "cut")
    for stage in ("download", "finetune", "report", "sync"):
        assert "Warning: The MLflow" not in adame(project, stage).ok().err
    assert figures(project) == before


@pytest.mark.slow
def test_sync_restores_lost_artifacts_but_never_from_a_damaged_file(sh):
    page, content = harm(sh.folder, "mlartifacts/**/report.html", "cut")
    record, _ = harm(page.parent, "run.json", "deleted")
    [kept] = sh.folder.glob("mlartifacts/**/predictions.npz")
    _, whole = harm(sh.folder, "outputs/evaluate/0/predictions.npz", "cut")
    sh("adame sync").ok()
    assert (page.read_bytes(), kept.read_bytes(), record.exists()) == (content, whole, True)


@pytest.mark.slow
def test_a_config_that_dvc_cannot_parse_is_named(sh):
    (config := sh / ".dvc/config").write_text("[cor")
    sh(advice(sh("adame run"), config)).ok()
