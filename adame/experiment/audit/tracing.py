"""All that a row, a run or a model came from, as plain values."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any

from adame.errors import InputError
from adame.experiment.audit.archive import Archive
from adame.experiment.audit.findings import LINKS, command
from adame.experiment.audit.origins import Origin
from adame.experiment.project.records import Record, Run
from adame.experiment.tracking.evaluation_log import HELD_OUT
from adame.experiment.tracking.store import Store, StoreError, run_page
from adame.storage import read_json

REBUILT = "rebuilt"
"""The folder that the printed commands build in."""


@dataclass(frozen=True)
class Located:
    id: str
    """The store's id, if it has the run. Otherwise the recorded one."""
    name: str
    url: str | None


@dataclass(frozen=True)
class Link:
    stage: str
    gives: str
    run: Located
    content_hash: str
    params_hash: str
    code_hash: str
    started: int
    """Milliseconds since 1970."""
    status: str
    tags: dict[str, str]
    """Among them the git commit, package versions and hardware."""
    weights: dict[str, str | None]
    """The revision of each pretrained model that the stage started from."""


@dataclass(frozen=True)
class Chain:
    replicate: int | None
    run: Located | None
    """The method's own run."""
    errors: dict[str, float]
    """Its worst-domain error, by split."""
    members: list[str]
    """Those that have weight. Empty if the weights cannot be found."""
    links: list[Link]
    """From the result back to the data."""


@dataclass(frozen=True)
class Trace:
    target: str
    kind: str
    method: str | None
    row: dict[str, Any] | None
    data: dict[str, Any]
    data_hash: str
    params: dict[str, Any]
    params_hash: str
    code_hash: str
    store: str
    replicates: list[Chain]
    rebuild: list[str]
    notes: list[str]


def trace(archive: Archive, origin: Origin) -> Trace:
    notes: dict[str, None] = {}
    locate = _locator(archive.store, notes.setdefault)
    chains = [_chain(archive, origin, head, locate, notes.setdefault) for head in origin.heads]
    first, row = origin.heads[0], origin.row
    return Trace(
        target=origin.name,
        kind=origin.kind,
        method=origin.method,
        row=asdict(row) if row else None,
        data=first.dataset,
        data_hash=first.data_hash,
        params=first.params,
        params_hash=first.params_hash,
        code_hash=row.code_hash if row else first.code_hash,
        store=archive.store.name,
        replicates=chains,
        rebuild=[command("adame", "trace", origin.name, "--into", REBUILT), rebuilding(REBUILT)],
        notes=list(notes),
    )


def rebuilding(folder: object) -> str:
    """The command that runs a project from `rebuilding.unpack` with its own source."""
    return f'({command("cd", folder)} && PYTHONPATH="$PWD/source" adame run)'


def _chain(
    archive: Archive,
    origin: Origin,
    head: Record,
    locate: Callable[[Run], Located],
    note: Callable[[str], None],
) -> Chain:
    records = archive.chain(head)
    if lost := [name for name in head.upstream if name not in {r.step.name for r in records}]:
        runs = ", ".join(f"{name} (run {head.upstream[name]})" for name in lost)
        note(f"Neither outputs/ nor the store has the record of {runs}.")
    own = next((r for r in head.run.children if r.tags.get("adame.method") == origin.method), None)
    errors = {
        key.removesuffix("/worst_error"): points[-1][1]
        for key, points in (own.metrics if own else {}).items()
        if key.endswith("/worst_error") and key != f"{HELD_OUT}/worst_error"
    }
    links = [
        Link(
            record.step.name,
            LINKS[record.stage],
            locate(record.run),
            record.content_hash,
            record.params_hash,
            record.code_hash,
            record.started,
            record.status,
            record.run.tags,
            record.weights,
        )
        for record in reversed(records)
    ]
    members = _members(archive, records, origin.method) if origin.method else []
    return Chain(head.replicate, locate(own) if own else None, errors, members, links)


def _members(archive: Archive, records: list[Record], method: str) -> list[str]:
    for record in (record for record in records if record.stage == "boost"):
        with suppress(InputError, StoreError):
            folder = archive.folder(record, "ensembles.json")
            own = read_json(folder / "ensembles.json")["ensembles"][method]
            weights = zip(*own["alpha"], strict=True)
            return [name for name, alpha in zip(own["members"], weights, strict=True) if any(alpha)]
    return []


def _locator(store: Store, note: Callable[[str], None]) -> Callable[[Run], Located]:
    """A store that is down costs one wait and the links, and no more."""
    reachable = True

    def locate(run: Run) -> Located:
        nonlocal reachable
        try:
            stored = store.find(run.id) if reachable else None
        except StoreError as error:
            note(str(error))
            reachable, stored = False, None
        if stored is None or stored.info.lifecycle_stage == "deleted":
            if reachable:
                note(
                    f"Runs with no link are missing from {store.name}. In their project, "
                    "`adame sync` logs them again."
                )
            return Located(run.id, run.name, None)
        url = store.address() + run_page(stored.info.experiment_id, stored.info.run_id)
        return Located(stored.info.run_id, run.name, url)

    return locate
