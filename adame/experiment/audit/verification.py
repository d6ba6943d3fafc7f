"""Walks the chain from the data to the table and its runs, and stops at the first broken link."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from adame.data.names import listing
from adame.data.store import load_examples
from adame.errors import InputError
from adame.evaluation.report.table import Row
from adame.experiment.audit import links
from adame.experiment.audit.data_link import check_data
from adame.experiment.audit.findings import LINKS, Caveat, Passed, place
from adame.experiment.audit.lockfile import Lock
from adame.experiment.audit.logged import check_store
from adame.experiment.audit.recount import check_table, recount
from adame.experiment.params.sections import Params
from adame.experiment.project.paths import Project
from adame.experiment.project.pipeline import Step, steps
from adame.experiment.project.records import Record, read_record
from adame.experiment.reporting.formats import load_table
from adame.experiment.reporting.replicates import Evaluated
from adame.experiment.tracking.store import Store
from adame.learners.pretrained import revision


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
        download, *later, report = steps(self._replicates())

        yield from self._check_step(lock, download)
        examples = load_examples(download.folder(project), project.home)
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
        changed = {name for one in self.records.values() for name in links.changed_code(one)}
        if changed:
            yield Caveat(
                f"The installed code is not the code that ran ({listing(sorted(changed), 3)}). "
                "--retrain uses the stored source, and `adame run` the installed one."
            )
        weights = {name: was for one in self.records.values() for name, was in one.weights.items()}
        for name in (name for name in weights if Path(name).exists()):
            if revision(name) != weights[name]:
                yield Caveat(
                    f"The weights in {name} are not those that ran. `adame run` uses them."
                )
        if covered := sum(map(links.ran_under_dvc, self.records.values())):
            yield Passed("dvc.lock", f"the hashes of {covered} folders in outputs/")
        elif not lock.outs:
            yield Caveat("There is no dvc.lock to check against: each stage was run alone.")

    def _replicates(self) -> list[int]:
        """Those that both the table and `params.yaml` have. The last step reports any other."""
        listed = list(self.params.replicates)
        with suppress(InputError, KeyError):
            reported = read_record(self.project.results).params["replicates"]
            return [seed for seed in listed if seed in reported]
        return listed
