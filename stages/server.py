"""Runs `dvc repro` for `adame run`, and forks each stage from a process that has done the imports.

Importing MLflow, pandas and scikit-learn takes longer than most stages on a small table. DVC still
starts each stage as the command in `dvc.yaml`. That command first offers its arguments and streams
to the server, and then exits as the server's fork does.

The server declines whenever a fork could differ from a new process: when the command has another
environment, folder, Python, umask or limits, or when our source code has been edited since the
server read it. The command then runs the stage itself, as it does under a plain `dvc repro`.

Every stage imports this file first, so all but the standard library is imported where it is used.
"""

import atexit
import gc
import json
import os
import select
import signal
import socket
import struct
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

ADDRESS_VARIABLE = "ADAME_STAGE_SERVER"

_ALWAYS_RUN = ("fingerprint", "sync")
_TRACKING = (
    "alembic.command",
    "mlflow.store.model_registry.sqlalchemy_store",
    "mlflow.store.tracking.sqlalchemy_store",
    "sqlalchemy.dialects.sqlite",
)
_TRAINING = ("lightgbm", "sklearn.ensemble", "sklearn.linear_model")
"""Not torch: a fork cannot use a GPU that its parent has asked about."""
_SET_ON_THE_WAY = ("_", "OLDPWD", "PATH", "PWD", "SHLVL")
"""By DVC and the shells. Like DVC's own variables, they are passed on and need not agree."""
_POLL_SECONDS = 0.02


def repro_command() -> list[str]:
    """What runs `dvc repro`. Only on Linux is it safe to fork after these imports."""
    return [sys.executable, "-P", "-m", __name__] if sys.platform == "linux" else dvc_repro()


def hand_over() -> int | None:
    """Have the server run this process's command. Gives its exit code, or None if it will not."""
    if not (name := os.environ.pop(ADDRESS_VARIABLE, None)):
        return None
    request = {"arguments": sys.argv[1:], "env": dict(os.environ), "setting": _setting(os.environ)}
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the fork too.
    try:
        with socket.socket(socket.AF_UNIX) as link:
            try:
                link.connect(f"\0{name}")
                if not _is_same_user(link):  # Anyone may take the name of a server that has died.
                    return None
                socket.send_fds(link, [b"."], [0, 1, 2])
            except OSError:  # The command may have been sent to another machine.
                return None
            link.sendall(json.dumps(request).encode() + b"\n")
            answer = link.makefile().readline()
    finally:
        signal.signal(signal.SIGINT, handler)
    code: int | None = json.loads(answer) if answer else 1
    return code


class _Server:
    """It serves one command at a time, as DVC runs them."""

    def __init__(self) -> None:
        from adame.provenance.source import source_contents

        source_contents()  # before the imports, so that any later edit is seen
        self.setting, self.interrupted = _setting(os.environ), False
        # A name that starts with a null byte is no file, so a kill leaves nothing behind.
        name = f"adame-{os.urandom(16).hex()}"
        self.listener = socket.create_server(f"\0{name}", family=socket.AF_UNIX)
        self.dvc = subprocess.Popen(dvc_repro(), env={**os.environ, ADDRESS_VARIABLE: name})
        self.on_interrupt = signal.getsignal(signal.SIGINT)
        if self.on_interrupt != signal.SIG_IGN:
            signal.signal(signal.SIGINT, lambda *_: setattr(self, "interrupted", True))

    def serve(self) -> None:
        """Exits as DVC does. It returns only in a fork, which is then the stage's process."""
        while self.dvc.poll() is None:
            if select.select([self.listener], [], [], _POLL_SECONDS)[0]:
                with self.listener.accept()[0] as link:
                    if _is_same_user(link) and self._answer(link):
                        return
        os._exit(_exit_code(self.dvc.returncode))  # Unloading the libraries would take a while.

    def _answer(self, link: socket.socket) -> bool:
        """Whether this process is now the stage's."""
        streams, code = socket.recv_fds(link, 1, 3)[1], None
        with link.makefile() as lines:
            line = lines.readline()
        request = json.loads(line) if line.endswith("\n") else None  # else it was killed
        if request and request["setting"] == self.setting and _prepared(request["arguments"]):
            if self.interrupted:
                code = 128 + signal.SIGINT
            elif fork := os.fork():
                code = _wait(fork, link)
            else:
                self._become_stage(request, streams)
                return True
        for stream in streams:
            os.close(stream)
        with suppress(OSError):
            link.sendall(json.dumps(code).encode() + b"\n")
        return False

    def _become_stage(self, request: Mapping[str, Any], streams: list[int]) -> None:
        self.listener.close()
        for target, stream in enumerate(streams):
            os.dup2(stream, target)
            os.close(stream)
        os.environ.update(request["env"])
        sys.argv[1:] = request["arguments"]
        signal.signal(signal.SIGINT, self.on_interrupt)
        gc.enable()


def dvc_repro() -> list[str]:
    return [sys.executable, "-P", "-m", "dvc", "repro"]


def _setting(environment: Mapping[str, str]) -> dict[str, Any]:
    """What a fork keeps of its parent, and an edited `cmd` in `dvc.yaml` may have changed."""
    return {
        "python": sys.executable,
        "folder": str(Path.cwd()),
        "cores": sorted(os.sched_getaffinity(0)),
        "priority": os.nice(0),
        "limits": Path("/proc/self/limits").read_text(),
        "umask": _umask(),
        "variables": {
            name: value
            for name, value in environment.items()
            # A shell may drop a variable whose name it cannot spell.
            if name.isidentifier() and name not in _SET_ON_THE_WAY and not name.startswith("DVC_")
        },
    }


def _umask() -> int:
    mask = os.umask(0o077)
    os.umask(mask)
    return mask


def _prepared(arguments: list[str]) -> bool:
    """Import what the command needs. False if it is no stage, or if it has to start afresh."""
    from adame.experiment.project.layout import STAGES
    from adame.provenance.source import source_was_edited

    stage = "".join(arguments[:1]).replace("-", "_")
    if stage not in (*STAGES, *_ALWAYS_RUN) or source_was_edited():
        return False
    try:
        _prepare(stage)
    except Exception:  # The command will meet the same error, and report it.
        return False
    gc.freeze()  # A collection in the fork would copy every page that it looks at.
    return not source_was_edited()


@cache
def _prepare(stage: str) -> None:
    from adame.experiment.params.sections import Params
    from adame.experiment.params.validation import adapter
    from adame.experiment.project.layout import STAGES, Project
    from adame.experiment.tracking.store import set_mlflow_defaults
    from adame.provenance.imports import follow

    from .cli import app_for

    Project.here()
    app_for(stage.replace("_", "-"))
    adapter(Params)
    follow(f"adame_stages.{name}" for name in STAGES)  # Each source file is parsed once.
    if stage in STAGES:  # A run with nothing to do needs no MLflow.
        set_mlflow_defaults()
        for module in (*_TRACKING, *(_TRAINING if stage == "finetune" else ())):
            import_module(module)
        import_module("sqlalchemy.orm").configure_mappers()


def _wait(fork: int, link: socket.socket) -> int:
    """The fork's exit code. It is killed if the command that stands for it is."""
    import psutil

    from .running.children import kill_family

    while not (ended := os.waitpid(fork, os.WNOHANG))[0]:
        if select.select([link], [], [], _POLL_SECONDS)[0]:
            kill_family(psutil.Process(fork))
    return _exit_code(os.waitstatus_to_exitcode(ended[1]))


def _exit_code(returned: int) -> int:
    """As a shell gives it: 128 and the number of any signal that ended the process."""
    return returned if returned >= 0 else 128 - returned


def _is_same_user(link: socket.socket) -> bool:
    credentials = link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("iII"))
    return bool(struct.unpack("iII", credentials)[1] == os.geteuid())


def _main() -> None:
    codes: list[int] = []
    atexit.register(_leave_quickly, codes)  # The first to be registered is the last to run.
    gc.disable()  # All that the imports make is kept.
    _Server().serve()

    from .cli import run_command

    codes.append(run_command())
    sys.exit(codes[0])


def _leave_quickly(codes: list[int]) -> None:
    """Spare a fork the unloading of every module, unless a plugin may have left a file open."""
    from .cli import ran_outside_code

    if codes and not ran_outside_code():
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(codes[0])


if __name__ == "__main__":
    _main()
