import errno
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from adame.errors import AdameError, TrainingError
from adame.jobs.job import Trained, finished, run_job
from adame.jobs.queue import JobQueue
from adame.jobs.runners import open_runner
from adame.learners.base import Labels, Workspace
from adame.learners.model_folders import load_model
from adame.learners.tabular.linear import Linear
from tests.jobs.made_jobs import Diary, image_job, model_bytes, table_job
from tests.learners.network_tasks import Stop, stop_at
from tests.learners.toy_tasks import take


def test_results_come_in_the_order_of_the_jobs_and_a_second_run_trains_nothing(tmp_path):
    first, second = table_job("first"), table_job("second", 20, 100)
    diary = Diary()
    with open_runner() as runner:
        queue = JobQueue(tmp_path, runner, diary)
        queue.run([second])
        results = queue.run([first, second])
    assert [result.trained.key for result in results] == [first.key, second.key]
    assert diary.events == [
        ("queued", ["second"]),
        ("trained", "second"),
        ("queued", ["first", "second"]),
        ("reused", "second"),
        ("trained", "first"),
    ]
    saved = load_model(results[0].trained.folder)
    expected = saved.scores(first.task.inputs, first.score_rows, Workspace())
    np.testing.assert_array_equal(results[0].scores, expected)


def test_changing_how_a_network_is_adapted_keeps_the_networks_that_were_not(tmp_path):
    job = image_job()
    changed = replace(job.learner, adapt=replace(job.learner.adapt, micro_batch_size=2))
    assert replace(job, learner=changed).key == job.key
    expert = replace(job, start=Trained(job.key, tmp_path, 0.0, 0.0, 0.0, (), {}))
    assert replace(expert, learner=changed).key != expert.key


def test_the_key_follows_what_is_learnt_and_nothing_else(tmp_path):
    job = table_job()
    task = job.task
    start = run_job(job, tmp_path, Workspace()).trained
    others = [
        replace(job, learner=replace(Linear(), penalty=7.0)),
        replace(job, start=start),
        replace(job, task=replace(task, rows=task.rows + 1)),
        replace(job, task=replace(task, objective=Labels(task.objective.labels[::-1]))),
        replace(job, task=replace(task, seed=1)),
        replace(job, task=replace(task, effort=2.0)),
        replace(job, task=replace(task, weights=np.linspace(0, 2, 80))),
    ]
    assert len({each.key for each in [job, *others]}) == 1 + len(others)
    fewer_rows = replace(task, inputs=take(task.inputs, np.arange(90)))
    assert replace(job, name="other", task=fewer_rows, score_rows=np.arange(5)).key == job.key


def test_other_rows_are_scored_without_training_again(tmp_path):
    job = table_job()
    whole = run_job(job, tmp_path, Workspace())
    some = replace(job, score_rows=np.array([7, 3]))
    assert finished(some, tmp_path) is None
    result = run_job(some, tmp_path, Workspace())
    assert result.reused
    np.testing.assert_allclose(result.scores, whole.scores[[7, 3]], atol=1e-5)


@pytest.mark.parametrize("pattern", ["job.json", "scores-*", "model/*.safetensors"])
@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(b"{}")])
def test_a_damaged_entry_is_made_again(tmp_path, pattern, damage):
    job = table_job()
    first = run_job(job, tmp_path, Workspace())
    model, scores = model_bytes(first), np.array(first.scores)
    damage(next(first.trained.folder.parent.glob(pattern)))
    assert finished(job, tmp_path) is None
    second = run_job(job, tmp_path, Workspace())
    assert model_bytes(second) == model
    np.testing.assert_array_equal(second.scores, scores)


def test_an_adopted_model_is_not_trained_again(tmp_path):
    job = table_job()
    trained = run_job(job, tmp_path / "theirs", Workspace()).trained
    shutil.copytree(trained.folder, tmp_path / "output")
    queue = JobQueue(tmp_path / "ours")
    queue.adopt([replace(trained, folder=tmp_path / "output")])
    assert queue.run([job])[0].reused


def test_a_stopped_job_resumes_to_the_same_model(tmp_path, monkeypatch):
    monkeypatch.setenv("ADAME_CHECKPOINT_SECONDS", "0")
    job, diary = image_job(steps=8), Diary()
    with pytest.raises(Stop):
        run_job(job, tmp_path / "stopped", Workspace(progress=stop_at(5)))
    [resumed] = JobQueue(tmp_path / "stopped", watcher=diary).run([job])
    [straight] = JobQueue(tmp_path / "straight").run([job])
    assert diary.steps[job.name] == [5, 6, 7, 8]
    assert model_bytes(resumed) == model_bytes(straight)
    assert not list(tmp_path.rglob("*checkpoint*"))


def test_a_failure_names_its_job(tmp_path):
    job = image_job("sketch, fold 2", optimiser="sgd", learning_rate=1e30)
    with pytest.raises(TrainingError, match=r"sketch, fold 2 stopped.*learning_rate"):
        JobQueue(tmp_path).run([job])


def test_a_full_disk_says_that_finished_work_is_kept(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(AdameError, match="disk filled up"):
        patch.setattr(Path, "write_bytes", full)
        JobQueue(tmp_path).run([table_job()])
    assert JobQueue(tmp_path).run([table_job()])[0].scores.shape == (120, 3)
