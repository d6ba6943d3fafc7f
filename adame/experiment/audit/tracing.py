"""All that a row, a run or a model came from, as `adame trace --json` prints it."""

from contextlib import suppress
from dataclasses import asdict
from typing import Any

from adame.errors import InputError
from adame.experiment.audit.links import LINKS, command
from adame.experiment.audit.origins import Archive, Subject
from adame.experiment.project.records import Record, Run
from adame.experiment.tracking.evaluation_log import HELD_OUT
from adame.experiment.tracking.keys import CHOSEN_TAG, TRIAL_TAG
from adame.experiment.tracking.store import Store, StoreError, run_page
from adame.provenance.storage import read_json


def trace(archive: Archive, origin: Subject) -> dict[str, Any]:
    notes: list[str] = []
    chains = [_chain(archive, head, origin.method, notes) for head in origin.heads]
    runs = [link["run"] for chain in chains for link in (*chain["links"], chain) if link["run"]]
    runs += [trial["run"] for chain in chains for trial in chain["trials"]]
    first, row = origin.heads[0], origin.row
    return {
        "format": 1,
        "target": origin.name,
        "kind": origin.kind,
        "method": origin.method,
        "row": asdict(row) if row else None,
        "data": first.dataset,
        "data_hash": first.data_hash,
        "params": first.params,
        "params_hash": first.params_hash,
        "code_hash": (row or first).code_hash,
        "store": archive.store.name,
        "replicates": chains,
        "rebuild": [command("adame", "trace", origin.name, "--into", "rebuilt"), rerun("rebuilt")],
        "notes": list(dict.fromkeys(notes + _locate(archive.store, runs))),
    }


def rerun(folder: object) -> str:
    """The command that runs a project from `rebuilding.unpack` with its own source code."""
    return f'({command("cd", folder)} && PYTHONPATH="$PWD/source" adame run)'


def _chain(archive: Archive, head: Record, method: str | None, notes: list[str]) -> dict[str, Any]:
    """One replicate: the method's own run and errors, then the links back to the data."""
    records = archive.chain(head)
    if lost := [name for name in head.upstream if name not in {r.step.name for r in records}]:
        runs = ", ".join(f"{name} (run {head.upstream[name]})" for name in lost)
        notes.append(f"Neither outputs/ nor the store has the record of {runs}.")
    method_run = next(
        (run for run in head.run.children if run.tags.get("adame.method") == method), None
    )
    return {
        "replicate": head.replicate,
        "run": _run(method_run) if method_run else None,
        "method_params": method_run.params if method_run else {},
        "trials": [
            {"run": _run(run), "params": run.params, "chosen": CHOSEN_TAG in run.tags}
            | {"metrics": {key: points[-1][1] for key, points in run.metrics.items()}}
            for record in records
            for run in record.run.children
            if method and run.tags.get(TRIAL_TAG) == method
        ],
        "errors": {
            key.removesuffix("/worst_error"): points[-1][1]
            for key, points in (method_run.metrics if method_run else {}).items()
            if key.endswith("/worst_error") and key != f"{HELD_OUT}/worst_error"
        },
        "members": _members(archive, records, method) if method else [],
        "links": [_link(record) for record in reversed(records)],
    }


def _link(record: Record) -> dict[str, Any]:
    copied = ("content_hash", "params_hash", "code_hash", "started", "status", "weights")
    return {
        "stage": record.step.name,
        "gives": LINKS[record.stage],
        "run": _run(record.run),
        **{name: getattr(record, name) for name in copied},
        "tags": record.run.tags,
    }


def _run(run: Run) -> dict[str, Any]:
    return {"id": run.id, "name": run.name, "url": None}


def _members(archive: Archive, records: list[Record], method: str) -> list[str]:
    """Those that have weight. Empty if the weights cannot be found."""
    for record in (record for record in records if record.stage == "boost"):
        with suppress(InputError, StoreError):
            folder = archive.folder(record, "ensembles.json")
            ensemble = read_json(folder / "ensembles.json")["ensembles"][method]
            weights = zip(*ensemble["alpha"], strict=True)
            return [
                name for name, alpha in zip(ensemble["members"], weights, strict=True) if any(alpha)
            ]
    return []


def _locate(store: Store, runs: list[dict[str, Any]]) -> list[str]:
    """Give each run that the store has its id there and its address. Returns why any has none."""
    try:
        for run in runs:
            if (stored := store.find(run["id"])) and stored.info.lifecycle_stage != "deleted":
                run["id"] = stored.info.run_id
                run["url"] = store.address() + run_page(stored.info.experiment_id, run["id"])
    except StoreError as error:  # a store that is down costs one wait and the links, and no more
        return [str(error)]
    fix = "In their project, `adame sync` logs them again."
    whole = all(run["url"] for run in runs)
    return [] if whole else [f"Runs with no link are missing from {store.name}. {fix}"]
