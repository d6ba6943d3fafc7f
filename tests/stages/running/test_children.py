"""However `adame run` is killed, nothing that it started goes on."""

import signal
import subprocess
import sys
from contextlib import contextmanager, suppress

import psutil
import pytest

from tests.projects import make_project, set_params

PARENT = """
import subprocess, sys
from adame_stages.running.children import guarded
child = subprocess.Popen(["sh", "-c", "sh -c 'sleep 600 & echo ready; wait' & wait"])
with guarded(child):
    print("ready", flush=True)
    child.wait()
"""

STUCK = """
import subprocess
from sklearn.linear_model import LogisticRegression

class Stuck(LogisticRegression):
    def fit(self, X, y, sample_weight=None):
        subprocess.run(["sh", "-c", "echo ready; sleep 600"], start_new_session=True)
"""


@contextmanager
def started(command, readies, ignored=(), **options):
    """A process, and all beneath it once it has said `ready` so many times."""

    def set_signals():
        for number in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.SIG_IGN if number in ignored else signal.SIG_DFL)

    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, preexec_fn=set_signals, **streams, **options) as process:
        family = []
        try:
            for _ in range(readies):
                assert b"ready\n" in process.stdout  # It reads up to that line.
            family = psutil.Process(process.pid).children(recursive=True)
            yield process, family
        finally:
            process.kill()
            for member in family:
                with suppress(psutil.Error):
                    member.kill()


def survivors(family):
    """A container may have no process that collects the dead."""

    def is_alive(process):
        with suppress(psutil.NoSuchProcess):
            return process.status() != psutil.STATUS_ZOMBIE

    for _ in range(300):
        if not (family := list(filter(is_alive, family))):
            break
        psutil.wait_procs(family, timeout=0.1)
    return family


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_no_process_outlives_a_killed_parent(number):
    with started([sys.executable, "-P", "-c", PARENT], 2) as (parent, family):
        assert len(family) >= 4
        parent.send_signal(number)
        assert parent.wait() in (128 + number, -signal.SIGKILL)
        assert not survivors(family)


def test_under_nohup_a_closed_terminal_ends_nothing():
    with started([sys.executable, "-P", "-c", PARENT], 2, [signal.SIGHUP]) as (parent, _):
        parent.send_signal(signal.SIGHUP)
        parent.terminate()
        assert parent.wait() == 128 + signal.SIGTERM


@pytest.mark.slow
def test_a_killed_run_leaves_no_stage_and_no_worker(tmp_path):
    (tmp_path / "stuck.py").write_text(STUCK)
    set_params(
        make_project(tmp_path), "finetune.families={a: {kind: sklearn, estimator: 'stuck:Stuck'}}"
    )
    command = [sys.executable, "-P", "-m", "adame_stages", "run"]
    with started(command, 1, cwd=tmp_path) as (run, family):
        assert any("finetune" in member.cmdline() for member in family)
        run.kill()
        assert not survivors(family)
