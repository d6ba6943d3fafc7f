"""A job's key follows its own code, its libraries and its pretrained weights."""

from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from adame.errors import AdameError, InputError
from adame.jobs.processes import Processes
from adame.jobs.queue import JobQueue
from adame.jobs.runners import open_runner
from adame.learners import pretrained
from adame.learners.frozen.learner import Frozen
from adame.learners.neural.networks import Encoder, Timm
from adame.learners.plugins.custom import Custom
from adame.provenance import imports, plugins
from adame.provenance.source import source_contents
from tests.jobs.loopback_cluster import loopback_cluster
from tests.jobs.made_jobs import table_job

OWN = (Path(__file__).parents[1] / "learners/outside/own.py").read_text().split("def convol")[0]


def key(learner, job=None):
    return replace(job or table_job(), learner=learner).key


@pytest.mark.parametrize(
    ("file", "added", "changes"),
    [
        ("learners/tfidf.py", b"EDITED = 1\n", False),
        ("learners/tabular/linear.py", b'# A comment.\n"""A docstring."""\n', False),
        ("learners/tabular/linear.py", b"EDITED = 1\n", True),
        ("core/losses.py", b"EDITED = 1\n", True),
    ],
)
def test_only_the_meaning_of_its_own_code_counts(monkeypatch, file, added, changes):
    before, contents = table_job().key, source_contents()
    monkeypatch.setitem(contents, f"adame/{file}", contents[f"adame/{file}"] + added)
    assert (table_job().key != before) == changes


@pytest.mark.parametrize(("library", "changes"), [("scipy", True), ("torch", False)])
def test_only_the_libraries_that_it_imports_count(monkeypatch, library, changes):
    before, real = table_job().key, imports._version
    monkeypatch.setattr(imports, "_version", lambda n: (n, "99") if n == library else real(n))
    assert (table_job().key != before) == changes


def test_the_content_of_local_weights_counts(tmp_path):
    weights = tmp_path / "model.safetensors"
    learners = Encoder(model=str(tmp_path)), Custom("json:loads", {"start": str(weights)})
    keys = []
    for content in (b"old", b"newer", b"old"):
        weights.write_bytes(content)
        keys.append([key(learner) for learner in learners])
    assert keys[0] == keys[2] and not set(keys[0]) & set(keys[1])


def test_the_commit_on_the_hub_counts(tmp_path, monkeypatch):
    """Offline, the hub's client answers from its cache."""
    from huggingface_hub import constants

    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(pretrained, "_commit", pretrained._commit.__wrapped__)
    cached, learner, keys = tmp_path / "models--timm--resnet18.a1_in1k", Timm(), set()
    for commit in ("a" * 40, "b" * 40):
        for name, text in {"refs/main": commit, f"snapshots/{commit}/config.json": "{}"}.items():
            (cached / name).parent.mkdir(parents=True, exist_ok=True)
            (cached / name).write_text(text)
        [name] = Frozen(model=learner.model).starts_from("image")
        assert pretrained.revision(name) == commit
        keys.add(key(learner))
    assert len(keys) == 2


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts" / "width.py").write_text("WIDTH = 20\n")
    (tmp_path / "mine.py").write_text(
        f"from parts.width import WIDTH\n{OWN.replace('/ 20', '/ WIDTH')}"
    )
    plugins.use_folder(tmp_path)
    yield tmp_path
    plugins.use_folder(None)


def test_a_file_that_is_no_python_is_named(folder):
    (folder / "parts" / "width.py").write_text("WIDTH =\n")
    with pytest.raises(InputError, match=r"parts/width\.py is not valid Python"):
        key(Custom("mine:Doses", {}))


@contextmanager
def workers(where, folder, monkeypatch):
    if where == "processes":
        with Processes([""]) as runner:
            yield runner
        return
    pytest.importorskip("distributed")
    (folder / "dask").mkdir()
    with loopback_cluster(folder / "dask", workers=1) as cluster, open_runner() as runner:
        monkeypatch.setenv("ADAME_CLUSTER", cluster.address)
        yield runner


@pytest.mark.parametrize("where", ["processes", "dask"])
def test_a_worker_runs_outside_code_as_the_command_read_it(folder, where, monkeypatch):
    def scores(last):
        job = replace(table_job(last=last), learner=Custom("mine:Doses", {}))
        [result] = JobQueue(folder / "cache", runner).run([job])
        assert result.trained.key == job.key
        return result.scores

    with workers(where, folder, monkeypatch) as runner:
        before = scores(80)
        (folder / "parts" / "width.py").write_text("WIDTH = 10\n")
        with pytest.raises(AdameError, match=r"lacks parts/width\.py"):
            scores(90)
        plugins.use_folder(folder)  # as the next command does
        np.testing.assert_allclose(scores(80), 2 * before)
