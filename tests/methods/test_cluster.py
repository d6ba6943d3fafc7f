import signal
import socket
import sys
from dataclasses import replace

import numpy as np
import pytest

from adame.errors import AdameError, InputError
from adame.methods import cluster, remote
from adame.methods.runners import open_runner
from adame.methods.trainer import Trainer
from tests.methods.loopback_cluster import loopback_cluster, steps_taken
from tests.methods.made_jobs import Diary, image_job, model_bytes, table_job

pytest.importorskip("distributed")


def run(cache, jobs, watcher=None):
    with open_runner() as runner:
        return Trainer(cache, runner, watcher or Diary()).run(jobs)


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with loopback_cluster(tmp_path_factory.mktemp("dask"), workers=2, fatal_step=3) as started:
        yield started


def test_a_killed_worker_loses_no_checkpointed_step(running, tmp_path, monkeypatch):
    jobs = [image_job(f"seed {seed}", seed, steps=6) for seed in range(3)]
    alone = run(tmp_path / "alone", jobs)
    monkeypatch.setenv("ADAME_CLUSTER", str(running.file))
    diary = Diary()
    spread = run(tmp_path / "spread", jobs, diary)
    assert {worker.poll() for worker in running.workers} == {None, -signal.SIGKILL}
    for one, other in zip(alone, spread, strict=True):
        assert model_bytes(one) == model_bytes(other)
        np.testing.assert_array_equal(one.scores, other.scores)
    expected = [(job.key, str(step)) for job in jobs for step in range(1, 7)]
    assert sorted(steps_taken(running.file.parent)) == sorted(expected)
    assert [steps[-1] for steps in diary.steps.values()] == [6, 6, 6]
    assert not list((tmp_path / "spread" / "tickets").iterdir())


def test_a_jobs_own_error_comes_back_as_it_is(running, tmp_path, monkeypatch):
    monkeypatch.setenv("ADAME_CLUSTER", running.address)
    with pytest.raises(InputError, match="no rows to train on"):
        run(tmp_path, [table_job(last=0)])


def test_a_worker_with_other_code_refuses_the_job(running, tmp_path, monkeypatch):
    monkeypatch.setenv("ADAME_CLUSTER", running.address)
    monkeypatch.setattr(remote, "LIBRARY", "another release")
    with pytest.raises(AdameError, match="Install the same adame-ml"):
        run(tmp_path, [table_job()])


def test_finished_jobs_need_no_cluster(tmp_path, monkeypatch):
    run(tmp_path, [table_job()])
    monkeypatch.setenv("ADAME_CLUSTER", "no such file")
    assert run(tmp_path, [replace(table_job(), name="again")])[0].reused


@pytest.mark.parametrize("content", [None, "", "[]", "{}"])
def test_a_setting_that_names_no_scheduler_is_refused(tmp_path, monkeypatch, content):
    file = tmp_path / "scheduler.json"
    if content is not None:
        file.write_text(content)
    monkeypatch.setenv("ADAME_CLUSTER", str(file))
    with pytest.raises(InputError, match="neither an address"):
        run(tmp_path, [table_job()])


def test_a_scheduler_that_does_not_answer_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        monkeypatch.setenv("ADAME_CLUSTER", address)
        with pytest.raises(AdameError, match=f"No Dask scheduler answers at {address}"):
            run(tmp_path, [table_job()])


def test_without_dask_the_error_names_the_extra(running, tmp_path, monkeypatch):
    monkeypatch.setenv("ADAME_CLUSTER", running.address)
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(InputError, match=r"adame-ml\[cluster\]"):
        run(tmp_path, [table_job()])
