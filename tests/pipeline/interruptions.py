"""Runs a command as it is, but notes each training step and can stop it at a chosen one.

As a script, it stands in for the Python that `stage.sh` starts.
"""

import json
import os
import resource
import signal
import sys
from contextlib import contextmanager
from pathlib import Path

from adame_stages import cli
from adame_stages.running import training

FAULTS = {
    "kill": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "kill with dvc": lambda: os.killpg(0, signal.SIGKILL),
    "ctrl-c": lambda: os.kill(os.getpid(), signal.SIGINT),
    # No file can grow any more: neither a checkpoint, nor the run's journal, nor MLflow's store.
    "full disk": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0)),
}


@contextmanager
def watching(log, fault=None, job_name=None, step=None):
    original = training._Reporter.stepped

    def stepped(self, job, done, total):
        original(self, job, done, total)
        with Path(log).open("a") as file:
            print(json.dumps([job.name, done]), file=file)
        if (job.name, done) == (job_name, step):
            FAULTS[fault]()

    training._Reporter.stepped = stepped
    try:
        yield
    finally:
        training._Reporter.stepped = original


def run_stage(project, stage, watch, answer):
    """For a child process. It sends what the stage said on stderr, if it lives to."""
    from tests.projects import adame

    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.environ["ADAME_CHECKPOINT_SECONDS"] = "0"
    with watching(*watch):
        ran = adame(project, stage)
    answer.send(ran.err)
    os._exit(ran.code)


if __name__ == "__main__":
    with watching(*json.loads(os.environ["WATCH"])):
        sys.exit(cli.invoke(sys.argv[sys.argv.index("adame_stages") + 1 :]))
