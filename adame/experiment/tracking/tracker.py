"""Gets every run into the store, whatever happens to the process or to the store.

A running stage keeps its record in a journal folder, and holds that folder's lock. The folder is
removed once the store has the whole run. So one with a free lock is a run still to be logged, and
if its record says RUNNING, its process was killed.

A finished record that the store has gets a receipt, so that `sync` need not import MLflow to ask.
"""

import shutil
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from adame.errors import InputError
from adame.experiment.project.records import (
    RECORD,
    Record,
    Run,
    read_record,
    stored_records,
    write_record,
)
from adame.experiment.tracking.overview import nest_runs
from adame.experiment.tracking.publishing import Publisher, restate_metrics, restore_artifacts
from adame.experiment.tracking.store import Store, StoreError
from adame.provenance.hashing import digest
from adame.provenance.storage import read_json, write_json

LATER = "Nothing is lost: the next `dvc repro` or `adame sync` completes the runs."

_FLUSH_SECONDS = 5.0


def now() -> int:
    return int(time.time() * 1000)


class Tracker:
    """One running stage. A store that fails is reported to `warn`, and stops nothing."""

    def __init__(self, store: Store, record: Record, warn: Callable[[str], None]) -> None:
        self._store, self._record, self._warn = store, record, warn
        self._publisher = Publisher(store, record)
        self._journal = _journals(store) / uuid.uuid4().hex
        self._lock = FileLock(self._journal.with_suffix(".lock"))
        self._online = True
        self._flushed = time.monotonic()

    def start(self) -> None:
        self._journal.parent.mkdir(parents=True, exist_ok=True)
        self._lock.acquire()
        self.announce(self._record.run)
        self._attempt(self._publisher.describe)

    def announce(self, run: Run) -> None:
        """Create a run before its id is used anywhere, so that it can take a server's id."""

        def create() -> None:
            run.id = self._publisher.create(run)

        recorded = run.id
        write_record(self._record, self._journal)
        self._attempt(create)
        if run.id != recorded:
            write_record(self._record, self._journal)

    def flush(self) -> None:
        """Send new metrics, at most every few seconds."""
        if time.monotonic() - self._flushed >= _FLUSH_SECONDS:
            write_record(self._record, self._journal)
            self._attempt(self._publisher.send_metrics)
            self._flushed = time.monotonic()

    def finish(self, folder: Path) -> None:
        """Log the ended record, or keep it and its artifacts in the journal for later."""
        try:
            with suppress(OSError):  # on a full disk, the store may still take the run
                write_record(self._record, self._journal)
            # The store may be back, or the run deleted since it began: look everything up again.
            try:
                with _publishing(self._store):
                    _complete(self._store, self._record, folder)
            except StoreError as error:
                self._go_offline(error)
                with suppress(OSError):
                    for name in self._record.artifacts:
                        (self._journal / name).parent.mkdir(parents=True, exist_ok=True)
                        shutil.copyfile(folder / name, self._journal / name)
            else:
                _discard(self._journal)
        finally:
            self._lock.release()

    def _attempt(self, request: Callable[[], None]) -> None:
        if self._online:
            try:
                with _publishing(self._store):
                    request()
            except StoreError as error:
                self._go_offline(error)

    def _go_offline(self, error: StoreError) -> None:
        if self._online:
            self._warn(f"{error} {LATER}")
        self._online = False


def sync(store: Store, thorough: bool = False) -> int:
    """Log the runs that the store lacks, and close those of killed stages. Returns how many.

    Receipts are trusted unless `thorough`, which also puts edited metrics and lost artifacts right.
    """
    store.relocate()
    count = 0
    with _publishing(store):
        known = {} if thorough else store_ids(store)
        for record, folder in stored_records(store.project):
            if record.run.id not in known:
                logged = _complete(store, record, folder)
                count += logged or (thorough and restore_artifacts(store, record, folder))
        for record, journal in _abandoned(store):
            if record.run.id not in store_ids(store):
                count += _complete(store, record, journal)
            _discard(journal)
    return count


def store_ids(store: Store) -> dict[str, str]:
    """The store's id of each run that has a receipt, by the recorded id."""
    ids: dict[str, str] = {}
    for receipt in _receipts(store).glob("*.json"):
        with suppress(InputError, KeyError):
            ids |= read_json(receipt)["ids"]
    return ids


def write_aliases(store: Store) -> None:
    """So that DVC makes the table again when they change."""
    write_json(store.project.output("sync") / "aliases.json", {"aliases": aliases(store)})


def aliases(store: Store) -> dict[str, str]:
    """The runs of the evaluations that the store knows by other ids."""
    ids = store_ids(store)
    evaluations = (
        record for record, _ in stored_records(store.project) if record.stage == "evaluate"
    )
    recorded = (run.id for record in evaluations for run in record.run.family())
    return {run_id: ids[run_id] for run_id in recorded if ids.get(run_id, run_id) != run_id}


def has_logged(store: Store) -> bool:
    """False in a clone in which nothing has run yet."""
    return _receipts(store).parent.is_dir()


def _complete(store: Store, record: Record, folder: Path) -> bool:
    """Whether anything had to be logged. A colleague may have done it already."""
    runs = list(record.run.family())
    whole = []
    for run in runs:
        stored = store.find(run.id)
        if not stored or (stored.info.status, stored.info.lifecycle_stage) != (
            "FINISHED",
            "active",
        ):
            break
        whole.append((run, stored))
    if len(whole) == len(runs):
        ids = {run.id: stored.info.run_id for run, stored in whole}
        logged = sum(restate_metrics(store, record, run, stored) for run, stored in whole) > 0
    else:
        ids, logged = Publisher(store, record).finish(folder), True
    if record.stage == "report" and (report := store.find(ids[record.run.id])):
        nest_runs(store, report.info.experiment_id)
    _receipts(store).mkdir(parents=True, exist_ok=True)
    if record.status == "FINISHED":
        write_json(_receipts(store) / f"{record.run.id}.json", {"ids": ids})
    return logged


def _abandoned(store: Store) -> list[tuple[Record, Path]]:
    """The records in journals that no process holds, oldest first."""
    found = []
    for path in _journals(store).glob(f"*/{RECORD}"):
        journal = path.parent
        with suppress(Timeout, FileNotFoundError, InputError):
            with FileLock(journal.with_suffix(".lock"), timeout=0):
                record = read_record(journal)
            if record.status == "RUNNING":
                record.status, record.ended = "KILLED", int(path.stat().st_mtime * 1000)
            found.append((record, journal))
    return sorted(found, key=lambda pair: pair[0].started)


@contextmanager
def _publishing(store: Store) -> Iterator[None]:
    """One process at a time, so that no run is created twice.

    The receipts of a SQLite file are dropped once anyone else has changed, replaced or deleted it.
    """
    seen = _receipts(store) / "seen"
    with store.requesting():
        store.project.state.mkdir(parents=True, exist_ok=True)
        with FileLock(store.project.state / "publishing.lock"):
            if store.database and not (
                seen.exists() and seen.read_text(errors="replace") == _state(store.database)
            ):
                shutil.rmtree(seen.parent, ignore_errors=True)
            yield
            if store.database and seen.parent.exists():
                seen.write_text(_state(store.database))


def _state(file: Path) -> str:
    return f"{file.stat().st_size} {file.stat().st_mtime_ns}" if file.exists() else "missing"


def _discard(journal: Path) -> None:
    shutil.rmtree(journal, ignore_errors=True)
    with suppress(OSError):
        journal.with_suffix(".lock").unlink()


def _journals(store: Store) -> Path:
    return store.project.state / "open"


def _receipts(store: Store) -> Path:
    return store.project.state / "published" / digest(store.name)
