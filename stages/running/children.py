"""Ends a child process and all that it has started, however this process ends.

A process that gets SIGKILL can clean nothing up. So a guard, which is this file run as a program,
waits on a pipe from it. The pipe closes when the process dies, and the guard then ends the child.
"""

import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import FrameType

import psutil


@contextmanager
def guarded(child: subprocess.Popen[bytes]) -> Iterator[None]:
    """Neither `child` nor any process beneath it outlives the block."""
    guard = subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, str(child.pid)],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,  # The terminal's signals must not end it first.
    )
    # A signal that is ignored, as under nohup, stays ignored.
    fatal = [s for s in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(s) == signal.SIG_DFL]
    with guard:
        try:
            for number in fatal:
                signal.signal(number, _leave)
            yield
        finally:
            for number in fatal:
                signal.signal(number, signal.SIG_DFL)
            end(child)
            guard.kill()


def end(child: subprocess.Popen[bytes]) -> None:
    """Kill `child` and all beneath it. A stage's outputs and checkpoints are whole or absent."""
    if child.poll() is None:
        kill_family(psutil.Process(child.pid))
        child.wait()


def kill_family(process: psutil.Process) -> None:
    with suppress(psutil.Error):
        process.suspend()  # It could otherwise start another child after they have been listed.
        for child in process.children():
            kill_family(child)
        process.kill()


def _leave(number: int, frame: FrameType | None) -> None:
    sys.exit(128 + number)


if __name__ == "__main__":
    watched = psutil.Process(int(sys.argv[1]))  # psutil notices if the id is used again.
    sys.stdin.buffer.read()
    kill_family(watched)
