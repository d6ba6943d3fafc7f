"""The runner for several GPUs. An empty CUDA_VISIBLE_DEVICES makes each process use the CPU."""

import fcntl
import os
import pickle
import signal
import subprocess
import sys

import numpy as np
import pytest

from adame.errors import AdameError
from adame.jobs import processes, runners
from adame.jobs.processes import Processes
from adame.jobs.queue import InProcess, JobQueue
from adame.jobs.worker import LIBRARY, run_ticket
from adame.learners.base import Workspace
from adame.provenance.hashing import digest_bytes
from tests.jobs.loopback_cluster import count_steps, steps_taken
from tests.jobs.made_jobs import Diary, image_job, model_bytes, table_job


def start_with(monkeypatch, hook):
    prepare = processes._prepare
    monkeypatch.setattr(processes, "_prepare", lambda parent: (hook(), prepare(parent)))


def test_processes_give_the_models_of_one_process(tmp_path):
    jobs = [table_job(f"from {first}", first) for first in range(4)]
    with Processes(["", ""]) as runner:
        spread = JobQueue(tmp_path / "spread", runner).run(jobs)
    for alone, other in zip(JobQueue(tmp_path / "alone").run(jobs), spread, strict=True):
        assert model_bytes(alone) == model_bytes(other)
        np.testing.assert_array_equal(alone.scores, other.scores)


def test_a_killed_process_is_replaced_and_its_job_resumes(tmp_path, monkeypatch):
    start_with(monkeypatch, lambda: count_steps(tmp_path, 3))
    job, diary = image_job(steps=5), Diary()
    with Processes([""]) as runner:
        [resumed] = JobQueue(tmp_path / "resumed", runner, diary).run([job])
    [straight] = JobQueue(tmp_path / "straight", InProcess(Workspace(device="cpu"))).run([job])
    assert (tmp_path / "killed").exists()
    assert [step for _, step in steps_taken(tmp_path)] == list("12345")
    assert diary.steps[job.name][-1] == 5
    assert model_bytes(resumed) == model_bytes(straight)


def test_a_job_that_kills_every_process_says_what_to_change(tmp_path, monkeypatch):
    start_with(monkeypatch, lambda: os._exit(1))
    with Processes([""]) as runner, pytest.raises(AdameError, match="micro_batch_size"):
        JobQueue(tmp_path, runner).run([table_job()])


@pytest.mark.parametrize("given", ["", "5"])
def test_each_process_has_its_gpu_and_a_share_of_the_cores(monkeypatch, given):
    monkeypatch.setenv("OMP_NUM_THREADS", given)
    monkeypatch.setattr(processes, "cpu_count", lambda: 7)
    with Processes(["3", "GPU-ab"]) as pool:
        found = [executor.submit(lambda: dict(os.environ)) for executor in pool._executors]
        seen = [(f.result()["CUDA_VISIBLE_DEVICES"], f.result()["OMP_NUM_THREADS"]) for f in found]
    assert seen == [("3", given or "3"), ("GPU-ab", given or "3")]


@pytest.mark.parametrize("stop", ["kill", "ctrl-c"])
def test_a_busy_process_ends_quietly_with_its_coordinator(tmp_path, stop):
    lock = tmp_path / "lock"
    coordinator = f"""
import contextlib, fcntl, signal, time
from adame.jobs import processes
def busy():
    held = open({str(lock)!r}, "w")
    fcntl.flock(held, fcntl.LOCK_EX)
    print("busy", flush=True)
    time.sleep(60)
    held.write("outlived")
    held.close()
processes.run_ticket = busy
signal.signal(signal.SIGINT, signal.default_int_handler)
with contextlib.suppress(KeyboardInterrupt), processes.Processes([""]) as pool:
    pool.submit(()).result()
"""
    command = [sys.executable, "-c", coordinator]
    with subprocess.Popen(command, stderr=subprocess.PIPE, start_new_session=True) as parent:
        assert parent.stderr.readline() == b"busy\n"
        parent.kill() if stop == "kill" else os.killpg(parent.pid, signal.SIGINT)
        with lock.open() as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            assert file.read() == ""
        assert b"Traceback" not in parent.stderr.read()


@pytest.mark.parametrize(
    ("given", "spins"), [({}, "1000"), ({"OMP_WAIT_POLICY": "ACTIVE"}, "None")]
)
def test_a_command_shortens_spinning_before_any_pool_loads_unless_told_otherwise(given, spins):
    code = """
import os, sys
from adame_stages import cli
cli.invoke = lambda _: print(os.environ.get("GOMP_SPINCOUNT"), "numpy" in sys.modules)
cli.main()
"""
    done = subprocess.run([sys.executable, "-c", code], env=given, capture_output=True, text=True)
    assert done.stdout.split() == [spins, "False"]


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
