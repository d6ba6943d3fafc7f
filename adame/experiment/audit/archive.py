"""Finds the records and files of past stages: in a project's outputs, or else in its store."""

from pathlib import Path

from adame.errors import InputError
from adame.experiment.project.pipeline import Step, ancestors
from adame.experiment.project.records import RECORD, Record, Run, read_record, stored_records
from adame.experiment.tracking.store import PARENT_TAG, RECORD_TAG, Store
from adame.provenance.hashing import digest, digest_file


class Archive:
    def __init__(self, store: Store, scratch: Path) -> None:
        """`scratch` is for downloads."""
        self.store, self.scratch = store, scratch
        self.known: list[tuple[Record, Path | None]] = list(stored_records(store.project))
        """Each with the folder that holds its files, if that is on this machine."""

    def run(self, run_id: str) -> tuple[Record, Run] | None:
        """A stage's run or a method's, by its recorded id or by the store's."""
        if found := self._known_run(run_id):
            return found
        if (stored := self.store.find(run_id)) is None:
            return None
        tags = stored.data.tags
        owner = tags[PARENT_TAG] if "adame.method" in tags else stored.info.run_id
        folder = self.scratch / digest(owner)
        if not self.store.fetch(owner, RECORD, folder):
            raise InputError(
                f"The run {run_id} has no {RECORD}: it is {stored.info.status}, and only a stage "
                "of adame that has ended keeps one. `adame sync` closes those that were killed."
            )
        fix = f"It is the store's copy, for the run {owner}. Name that run's git revision instead."
        self.known.append((read_record(folder, fix), None))
        return self._known_run(stored.info.run_id) or self._known_run(tags.get(RECORD_TAG, ""))

    def input(self, record: Record, name: str) -> Record | None:
        """The record of a step that `record` read, or of a run that gave the same output."""
        recorded = record.upstream[name]
        if found := self._known_run(recorded):
            return found[0]
        for other, _ in self.known:
            if (other.step.name, other.content_hash) == (name, record.inputs[name]):
                return other
        return found[0] if (found := self.run(recorded)) else None

    def chain(self, record: Record) -> list[Record]:
        """All that can be found of what one replicate's `record` rests on, and `record` last."""
        names = (Step.of(stage, record.replicate).name for stage in ancestors(record.stage))
        found = (self.input(record, name) for name in names if name in record.upstream)
        return [*filter(None, found), record]

    def folder(self, record: Record, *names: str) -> Path:
        """A folder that holds these files of `record` as it wrote them."""

        def is_whole(folder: Path) -> bool:
            return all(
                (folder / name).is_file() and digest_file(folder / name) == record.outputs.get(name)
                for name in names
            )

        for other, folder in self.known:
            if folder and other.step == record.step and is_whole(folder):
                return folder
        folder = self.scratch / digest(record.run.id)
        if stored := self.store.find(record.run.id):
            for name in names:
                self.store.fetch(stored.info.run_id, name, folder)
        if not is_whole(folder):
            raise InputError(
                f"Neither outputs/ nor {self.store.name} has {' and '.join(names)} as the run "
                f"{record.run.id} ({record.run.name}) wrote them. Check out the revision that it "
                "belongs to and run `dvc pull`, or set MLFLOW_TRACKING_URI to its store."
            )
        return folder

    def _known_run(self, run_id: str) -> tuple[Record, Run] | None:
        pairs = ((record, run) for record, _ in self.known for run in record.run.family())
        return next((pair for pair in pairs if pair[1].id == run_id), None)
