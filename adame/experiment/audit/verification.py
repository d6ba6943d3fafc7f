"""Walks the chain from the data to the table and its runs, and stops at the first broken link.

The first link holds the stored examples against the user's files. The last holds what MLflow shows
against what the stages recorded.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from adame.data.examples import Examples
from adame.data.names import listing
from adame.data.sources.locations import exists, locate
from adame.data.sources.registry import SOURCES, DataParams, load_source
from adame.data.sources.wilds.catalog import find_folder
from adame.data.store import Withheld, load_examples
from adame.errors import InputError
from adame.evaluation.report.table import Row
from adame.experiment.audit import links
from adame.experiment.audit.bundled import is_bundle, originals
from adame.experiment.audit.links import (
    LINKS,
    BrokenLinkError,
    Caveat,
    Lock,
    Passed,
    command,
    place,
    restoring,
)
from adame.experiment.audit.recount import check_table, recount
from adame.experiment.params.sections import Params
from adame.experiment.project.freshness import changed_code, data_files
from adame.experiment.project.layout import Project, Step, steps
from adame.experiment.project.records import Record, Run, read_record
from adame.experiment.reporting.formats import load_table
from adame.experiment.reporting.replicates import Evaluated
from adame.experiment.tracking.keys import TRIAL_TAG
from adame.experiment.tracking.publishing import edited_metrics, hash_tags, logged_params
from adame.experiment.tracking.store import Store, StoreError
from adame.experiment.tracking.tracker import has_logged
from adame.learners.pretrained import revision

_LINK, _SYNC = "MLflow", "adame sync"


@dataclass
class Verification:
    project: Project
    params: Params
    row: str | None
    records: dict[str, Record] = field(default_factory=dict)
    """Those that have passed, by step."""
    replicates: list[Evaluated] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)

    def findings(self) -> Iterator[Passed | Caveat]:
        """Raises `BrokenLinkError` at the first link that does not hold."""
        project, store = self.project, Store(self.project)
        if not (project.results.exists() or (project.root / "dvc.lock").exists()):
            raise InputError("There is no table to verify yet. Run `adame run` first.")
        table = None
        with suppress(InputError):  # the last step reports it
            table = load_table(project.results)
        if table:
            table.select(self.row)  # refuse a wrong name before gigabytes are hashed
        lock = Lock.read(project)
        download, *later, report = self._steps()

        yield from self._check_step(lock, download)
        folder = download.folder(project)
        examples = load_examples(folder, project.home, "inputs.parquet" in originals(folder))
        yield from check_data(lock, self.params, self.records[download.name], examples)
        yield self._passed(download)
        for step in later:
            yield from self._check_step(lock, step)
            if step.stage == "evaluate":
                self.replicates.append(recount(lock, self.records[step.name], examples))
            yield self._passed(step)

        # Figures come before hashes here, since they can say which number was edited.
        record = links.checked_record(lock, report)
        links.check_params(lock, record, self.params)
        links.check_inputs(lock, record, self.records)
        caveats = list(check_table(project, record, self.replicates, self.row))
        yield from links.check_files(lock, record)
        yield from caveats
        self.rows = load_table(project.results).select(self.row)
        yield Passed("table", "results, worked out again from the predictions and the labels")
        yield from self._common_links(lock)
        methods = {row.method for row in self.rows}
        if not is_bundle(project):
            yield from check_store(store, [*self.records.values(), record], methods)

    def _check_step(self, lock: Lock, step: Step) -> Iterator[Caveat]:
        record = links.checked_record(lock, step)
        yield from links.check_files(lock, record)
        links.check_source(lock, record)
        links.check_params(lock, record, self.params)
        links.check_inputs(lock, record, self.records)
        self.records[step.name] = record

    def _passed(self, step: Step) -> Passed:
        record = self.records[step.name]
        files = f"{len(record.outputs)} files, {record.content_hash[:12]}"
        return Passed(LINKS[step.stage], f"{place(self.project, step)}, {files}")

    def _common_links(self, lock: Lock) -> Iterator[Passed | Caveat]:
        """Those that were checked at every step."""
        last = self.replicates[0].record
        yield Passed("params", f"params.yaml, {last.params_hash[:12]}")
        yield Passed("source", f"stored with each stage, {last.code_hash[:12]}")
        changed = {name for record in self.records.values() for name in changed_code(record)}
        if changed:
            yield Caveat(
                f"The installed code is not the code that ran ({listing(sorted(changed), 3)}). "
                "--retrain uses the stored source code, and `adame run` the installed one."
            )
        weights = {
            name: was for record in self.records.values() for name, was in record.weights.items()
        }
        for name in (name for name in weights if Path(name).exists()):
            if revision(name) != weights[name]:
                yield Caveat(
                    f"The weights in {name} are not those that ran. `adame run` uses them."
                )
        if covered := sum(map(links.ran_under_dvc, self.records.values())):
            yield Passed("dvc.lock", f"the hashes of {covered} folders in outputs/")
        elif not lock.outs:
            yield Caveat("There is no dvc.lock to check against: each stage was run alone.")

    def _steps(self) -> list[Step]:
        """Those that both the table and `params.yaml` have. A later step reports any other."""
        listed = list(self.params.replicates)
        with suppress(InputError, KeyError):
            reported = read_record(self.project.results).params
            seeds = [seed for seed in listed if seed in reported["replicates"]]
            return steps(seeds, bool(reported.get("tune.trials")))
        return steps(listed, self.params.is_tuned)


def check_data(lock: Lock, params: Params, record: Record, stored: Examples) -> Iterator[Caveat]:
    project, name = lock.project, params.data.path or record.dataset.get("name")
    if stored.digest != record.data_hash:
        problem = f"The stored examples have the hash {stored.digest}, not {record.data_hash}."
        raise BrokenLinkError("data", problem, restoring(lock, record))
    if not has_data(project, params.data):
        yield Caveat(f"{name} is not on this machine, so only the stored examples were checked.")
        return
    try:
        if data_files(project, params) == record.data_files:
            return
        if params.data.source not in SOURCES:  # `verify` runs none of the project's code
            raise BrokenLinkError("data", f"{name} has changed since it was read.", "adame run")
        current = load_source(
            params.data, project.home, params.smoke, lambda *_: None, project.file_hashes
        )
    except InputError as error:
        problem = f"{name} has changed since it was read, and is now refused. {error}"
        raise BrokenLinkError("data", problem, "adame run") from None
    if current.digest != stored.digest:
        problem = f"{name} has changed since it was read: {_change(stored, current)}."
        raise BrokenLinkError("data", problem, "adame run")
    yield Caveat(f"The bytes of {name} have changed since it was read, but no example has.")


def has_data(project: Project, data: DataParams) -> bool:
    """False in a clone that has the outputs, but not the files that they were read from."""
    if data.path and not exists(locate(data.path, project.home)):
        return False
    return data.source != "wilds" or find_folder(data, project.home).is_dir()


def _change(stored: Examples, current: Examples) -> str:
    if len(stored) != len(current):
        return f"it gives {len(current):,} examples, not {len(stored):,}"
    if isinstance(stored.inputs, Withheld):
        return "it gives other examples"
    before, after = _columns(stored), _columns(current)
    changed = {part: before[part] != after[part] for part in before}
    rows = np.flatnonzero(np.any(list(changed.values()), axis=0))
    if not len(rows):
        return "its columns or its classes differ"
    parts = " and ".join(part for part, where in changed.items() if where[rows[0]])
    others = f", and {len(rows) - 1:,} more differ" if len(rows) > 1 else ""
    return f"example {rows[0] + 1:,} of {len(stored):,} has another {parts}{others}"


def _columns(examples: Examples) -> dict[str, np.ndarray]:
    labels, weights = examples.labels, examples.weights
    return {
        "input": examples.inputs.digests,
        "label": examples.task.decoded(labels),
        "weight": np.ones(len(labels)) if weights is None else weights,
        "domain": np.array(examples.domain_names)[examples.domains],
        "split": examples.splits,
        "group": examples.groups,
    }


def check_store(
    store: Store, records: Sequence[Record], methods: Collection[str]
) -> Iterator[Passed | Caveat]:
    if store.database and not store.database.exists():
        if has_logged(store):
            raise BrokenLinkError(_LINK, f"The store {store.name} is missing.", _SYNC)
        yield Caveat(
            "This copy has no MLflow store, so no run was checked. Build one from the outputs with "
            f"`{_SYNC}`, or set MLFLOW_TRACKING_URI to your team's."
        )
        return
    runs = [
        (record, run)
        for record in records
        for run in record.run.family()
        if run is record.run or (run.tags.get(TRIAL_TAG) or run.tags["adame.method"]) in methods
    ]
    for record, run in runs:
        try:
            _check_run(store, record, run)
        except StoreError as error:
            raise BrokenLinkError(_LINK, str(error), error.command) from None
    yield Passed(_LINK, f"{len(runs)} runs in {store.name}, with their hashes, params and metrics")


def _check_run(store: Store, record: Record, run: Run) -> None:
    def broken(problem: str, fix: str = _SYNC) -> BrokenLinkError:
        return BrokenLinkError(_LINK, f"The run {run.id} ({run.name}) {problem}.", fix)

    if (stored := store.find(run.id)) is None:
        raise broken(f"is not in {store.name}")
    if stored.info.lifecycle_stage != "active":
        raise broken("has been deleted")
    if stored.info.status != "FINISHED":
        raise broken(f"is {stored.info.status} in the store")
    # Either side may be the one that was edited, so only a new run settles it.
    again = command("dvc", "repro", "--force", "--single-item", record.step.name) + " && adame run"
    for kind, shown, recorded in [
        ("tag", stored.data.tags, hash_tags(record)),
        ("param", stored.data.params, logged_params(record, run)),
    ]:
        for key, value in recorded.items():
            if shown.get(key, "") != value:
                raise broken(f"has the {kind} {key}={shown.get(key)}, not {value}", again)
    for key, (_, figure) in edited_metrics(run, stored).items():
        raise broken(f"shows {key} as {stored.data.metrics.get(key)}, not {figure}")
