"""A real Dask scheduler and workers, each in a process that may use no address but loopback."""

import ipaddress
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def refuse_outside_addresses(log):
    """Python calls the hook before the system, so nothing is sent or looked up."""

    def hook(event, arguments):
        if event in ("socket.connect", "socket.bind", "socket.sendto"):
            if not isinstance(arguments[1], tuple):
                return
            host = arguments[1][0]
        elif event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"):
            host = arguments[0]
        else:
            return
        try:
            if ipaddress.ip_address(host).is_loopback:
                return
        except ValueError:
            pass
        with Path(log).open("a") as file:
            file.write(f"{event} {host!r}\n")
        raise OSError(f"{host!r} is not loopback")

    sys.addaudithook(hook)


def count_steps(folder, fatal_step):
    """Write each checkpointed step in `steps`. The first worker to reach `fatal_step` is killed."""
    from adame.learners.neural.training.checkpoint import Checkpoint

    write = Checkpoint.write

    def counted(checkpoint, state):
        write(checkpoint, state)
        with Path(folder, "steps").open("a") as file:
            file.write(f"{checkpoint._path.parent.name} {state['step']}\n")
        if state["step"] == fatal_step:
            try:
                Path(folder, "killed").touch(exist_ok=False)
            except FileExistsError:
                return
            os.kill(os.getpid(), signal.SIGKILL)

    os.environ["ADAME_CHECKPOINT_SECONDS"] = "0"
    Checkpoint.write = counted


def steps_taken(folder):
    """(job key, step) for every step of every worker."""
    return [tuple(line.split()) for line in Path(folder, "steps").read_text().splitlines()]


@dataclass
class Cluster:
    file: Path
    address: str
    workers: list


@contextmanager
def loopback_cluster(folder, workers, fatal_step=0):
    file = folder / "scheduler.json"
    with ExitStack() as stack:

        def start(*arguments):
            log = stack.enter_context((folder / "dask.log").open("a"))
            command = [sys.executable, __file__, folder, fatal_step, *arguments]
            command += ["--scheduler-file", file, *LOOPBACK]
            process = subprocess.Popen(list(map(str, command)), cwd=folder, stdout=log, stderr=log)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        scheduler = start("scheduler", "--port", "0")
        while not (file.exists() and file.read_text().endswith("}")):
            assert scheduler.poll() is None, (folder / "dask.log").read_text()
            time.sleep(0.1)
        options = ["--no-nanny", "--nthreads", "1", "--local-directory", folder]
        started = [start("worker", *options) for _ in range(workers)]
        yield Cluster(file, json.loads(file.read_text())["address"], started)
    outside = folder / "outside"
    assert not outside.exists(), outside.read_text()


def _main(folder, fatal_step, role, *options):
    refuse_outside_addresses(Path(folder, "outside"))
    absent = ["mlflow", "dvc", "pydantic", "wilds", "typer"]
    sys.modules.update(dict.fromkeys([*absent, "adame"] if role == "scheduler" else absent))
    if role == "scheduler":
        from distributed.cli.dask_scheduler import main
    else:
        from distributed.cli.dask_worker import main

        if int(fatal_step):
            count_steps(folder, int(fatal_step))
    main(options)


if __name__ == "__main__":
    _main(*sys.argv[1:])
