"""Runs jobs on a Dask distributed cluster, which the user starts. See docs/cluster.md."""

import json
import logging
from concurrent.futures import Future, InvalidStateError
from contextlib import closing, suppress
from itertools import count
from pathlib import Path
from typing import Any

from adame.errors import AdameError, InputError
from adame.jobs.processes import RemoteRunner, WorkersDiedError
from adame.jobs.worker import Ticket

_CONNECT_SECONDS = 5
_log = logging.getLogger(__name__)


def _address(setting: str) -> str:
    _, colon, port = setting.rpartition(":")
    if colon and port.isdecimal() and int(port) < 1 << 16:
        return setting
    try:
        return str(json.loads(Path(setting).expanduser().read_text(encoding="utf-8"))["address"])
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(
            f"ADAME_CLUSTER is {setting!r}, which is neither an address such as tcp://HOST:8786 "
            "nor the file of a running scheduler. Correct it, or unset it to train here."
        ) from None


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise InputError(
            "ADAME_CLUSTER is set, but Dask is not installed. "
            "Run `pip install distributed`, or unset it to train here."
        ) from None
    try:
        return Client(address, timeout=_CONNECT_SECONDS, set_as_default=False, name="adame")
    except (ValueError, TypeError) as error:
        raise InputError(f"ADAME_CLUSTER names {address}, which Dask refuses: {error}") from error
    except OSError as error:
        raise AdameError(
            f"No Dask scheduler answers at {address}. Start it, correct ADAME_CLUSTER, "
            "or unset that to train here."
        ) from error


class Cluster(RemoteRunner):
    def __init__(self, setting: str) -> None:
        """`setting` is the scheduler's address, or the file that `--scheduler-file` wrote."""
        super().__init__()
        self._address = address = _address(setting)
        self._client = self.enter_context(closing(_connect(address)))
        if not self._client.nthreads():
            _log.warning("The cluster at %s has no workers yet. Waiting for the first.", address)
        self._priorities = count(0, -1)  # Dask may reorder tasks that arrive together.

    def submit(self, ticket: Ticket) -> Future[bytes]:
        # A nested function travels by value, so the scheduler needs no copy of this library.
        def train(*ticket: str) -> bytes:
            from adame.jobs.worker import run_ticket

            return run_ticket(*ticket)

        answer: Future[bytes] = Future()
        try:
            remote = self._client.submit(
                train, *ticket, pure=False, priority=next(self._priorities)
            )
        except Exception as error:  # A closed client has several ways to say so.
            raise self._explain(error) from error

        def settle(remote: Any) -> None:
            with suppress(InvalidStateError):  # The answer is no longer wanted.
                try:
                    content = remote.result()
                except BaseException as error:  # Dask cancels futures when the scheduler goes.
                    answer.set_exception(self._explain(error))
                else:
                    answer.set_result(content)

        remote.add_done_callback(settle)
        return answer

    def _explain(self, error: BaseException) -> Exception:
        from distributed import KilledWorker

        if isinstance(error, KilledWorker):
            return WorkersDiedError()
        if isinstance(error, ImportError):
            return AdameError(
                f"A worker at {self._address} cannot import the library ({error}). "
                "Install the same adame-ml there as here, and restart the workers."
            )
        return AdameError(
            f"The cluster at {self._address} dropped a job ({type(error).__name__}). Check its "
            "scheduler and run again: finished members are kept, and unfinished ones resume."
        )
