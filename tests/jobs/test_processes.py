"""The runner for several GPUs. An empty CUDA_VISIBLE_DEVICES makes each process use the CPU."""

import fcntl
import pickle
import subprocess
import sys

import numpy as np
import pytest

from adame.errors import AdameError
from adame.hashing import digest_bytes
from adame.jobs import processes, runners
from adame.jobs.processes import open_processes
from adame.jobs.queue import InProcess, JobQueue
from adame.jobs.worker import LIBRARY, run_ticket
from adame.learners.base import Workspace
from tests.jobs.loopback_cluster import ROOT, steps_taken
from tests.jobs.made_jobs import Diary, image_job, model_bytes, table_job


def serve_after(monkeypatch, code):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setattr(processes, "_SERVE", f"{code}\n{processes._SERVE}")


def test_processes_give_the_models_of_one_process(tmp_path):
    jobs = [table_job(f"from {first}", first) for first in range(4)]
    with open_processes(["", ""]) as runner:
        spread = JobQueue(tmp_path / "spread", runner).run(jobs)
    for one, other in zip(JobQueue(tmp_path / "alone").run(jobs), spread, strict=True):
        assert model_bytes(one) == model_bytes(other)
        np.testing.assert_array_equal(one.scores, other.scores)


def test_a_killed_process_is_replaced_and_its_job_resumes(tmp_path, monkeypatch):
    hook = f"from tests.jobs.loopback_cluster import *; count_steps({str(tmp_path)!r}, 3)"
    serve_after(monkeypatch, hook)
    job, diary = image_job(steps=5), Diary()
    with open_processes([""]) as runner:
        [resumed] = JobQueue(tmp_path / "resumed", runner, diary).run([job])
    [straight] = JobQueue(tmp_path / "straight", InProcess(Workspace(device="cpu"))).run([job])
    assert (tmp_path / "killed").exists()
    assert [step for _, step in steps_taken(tmp_path)] == list("12345")
    assert diary.steps[job.name][-1] == 5
    assert model_bytes(resumed) == model_bytes(straight)


def test_a_job_that_kills_every_process_says_what_to_change(tmp_path, monkeypatch):
    serve_after(monkeypatch, "raise SystemExit")
    with open_processes([""]) as runner, pytest.raises(AdameError, match="micro_batch_size"):
        JobQueue(tmp_path, runner).run([table_job()])


def test_a_busy_process_ends_with_its_coordinator(tmp_path):
    lock = tmp_path / "lock"
    child = f"""
import fcntl, time
from adame.jobs import worker
def busy(*ticket):
    held = open({str(lock)!r}, "w")
    fcntl.flock(held, fcntl.LOCK_EX)
    print("busy", flush=True)
    time.sleep(60)
    held.write("outlived")
    held.close()
worker.run_ticket = busy
worker.serve()
"""
    coordinator = f"""
from adame.jobs import processes
processes._SERVE = {child!r}
processes._Process("", 1).run(())
"""
    with subprocess.Popen([sys.executable, "-c", coordinator], stderr=subprocess.PIPE) as parent:
        assert parent.stderr.readline() == b"busy\n"
        parent.kill()
        with lock.open() as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            assert file.read() == ""


def test_a_worker_reads_no_job_that_is_missing_or_changed(tmp_path):
    path = tmp_path / "one.job"
    ticket = (LIBRARY, str(path), digest_bytes(b"what was written"))
    assert "storage that every worker sees" in str(pickle.loads(run_ticket(*ticket)))
    path.write_bytes(b"something else")
    assert "changed on its way" in str(pickle.loads(run_ticket(*ticket)))


@pytest.mark.parametrize(
    ("visible", "count", "expected"),
    [("", 2, ["0", "1"]), ("3, GPU-ab,9", 2, ["3", "GPU-ab"]), ("-1", 0, [])],
)
def test_gpus_keep_the_names_that_the_user_gave(monkeypatch, visible, count, expected):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    monkeypatch.setattr("shutil.which", lambda name: name)
    monkeypatch.setattr("torch.cuda.device_count", lambda: count)
    assert runners._gpus() == expected
