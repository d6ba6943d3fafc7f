import signal
import socket
import sys
from dataclasses import replace

import pytest

from adame.errors import AdameError, InputError
from adame.jobs import cluster, processes
from adame.jobs.queue import JobQueue
from adame.jobs.runners import open_runner
from tests.jobs.loopback_cluster import loopback_cluster, steps_taken
from tests.jobs.made_jobs import table_job
from tests.learners.network_tasks import bars
from tests.projects import SMALL, adame, all_runs, copy_project, figures, run_stages

pytest.importorskip("distributed")


def run(cache, jobs):
    with open_runner() as runner:
        return JobQueue(cache, runner).run(jobs)


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with loopback_cluster(tmp_path_factory.mktemp("dask"), workers=1) as started:
        yield started


def image_project(folder):
    task = bars(count=60)
    for row, (image, label) in enumerate(
        zip(task.inputs.items, task.objective.labels, strict=True)
    ):
        path = folder / "images" / f"site-{row % 4 // 2}" / f"class-{label}" / f"{row}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(image)
    cnn = "{kind: cnn, size: 16, width: 4, train: {steps: 6}, adapt: {steps: 4}}"
    settings = [*SMALL, f"finetune.families={{cnn: {cnn}}}", f"train_q.learner={cnn}"]
    settings += ["split.min_domain_rows=1", "distill.train=true"]
    options = [word for setting in settings for word in ("--set", setting)]
    options += ["--recipe", "tabular"]
    adame(folder, "init", folder / "alone", "--data", folder / "images", *options).ok()
    return folder / "alone"


@pytest.mark.slow
def test_a_cluster_that_loses_a_worker_gives_the_table_of_one_process(tmp_path, monkeypatch):
    alone = image_project(tmp_path)
    spread = copy_project(alone, tmp_path / "spread")
    run_stages(alone)
    with loopback_cluster(tmp_path, workers=2, fatal_step=3) as started:
        monkeypatch.setenv("ADAME_CLUSTER", str(started.file))
        run_stages(spread)
        assert {worker.poll() for worker in started.workers} == {None, -signal.SIGKILL}
    assert figures(spread) == figures(alone)
    assert weights(spread) == weights(alone)
    # Workers trained all 11 networks, and took no step twice.
    taken = steps_taken(tmp_path)
    assert len(taken) == len(set(taken)) == 5 * 6 + 6 * 4
    assert len(all_runs(spread)) == len(all_runs(alone))


def weights(project):
    files = (project / "outputs").rglob("*.safetensors")
    return {file.relative_to(project): file.read_bytes() for file in files}


def test_results_come_in_order_and_no_ticket_is_left(running, tmp_path, monkeypatch):
    jobs = [table_job(f"to {last}", last=last) for last in (40, 80, 60)]
    monkeypatch.setenv("ADAME_CLUSTER", running.address)
    assert [result.trained.key for result in run(tmp_path, jobs)] == [job.key for job in jobs]
    assert not list((tmp_path / "tickets").iterdir())


def test_a_jobs_own_error_comes_back_as_it_is(running, tmp_path, monkeypatch):
    monkeypatch.setenv("ADAME_CLUSTER", running.address)
    with pytest.raises(InputError, match="no rows to train on"):
        run(tmp_path, [table_job(last=0)])


def test_a_worker_with_other_code_refuses_the_job(running, tmp_path, monkeypatch):
    monkeypatch.setenv("ADAME_CLUSTER", running.address)
    monkeypatch.setattr(processes, "LIBRARY", "another release")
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
    with pytest.raises(InputError, match="pip install distributed"):
        run(tmp_path, [table_job()])
