"""Logs a record to MLflow. Doing it again, or after an interruption, adds only what is missing."""

import json
import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from adame.experiment.project.records import RECORD, Record, Run, write_record
from adame.experiment.tracking.store import PARENT_TAG, UPSTREAM_TAG, Store, run_page
from adame.provenance.hashing import digest_file

if TYPE_CHECKING:
    from mlflow.entities import Run as StoredRun

NOTE_TAG = "mlflow.note.content"
"""The description on a run's page, in Markdown."""

_PARAM_CHARS, _TAG_CHARS = 6000, 5000


class Publisher:
    """Remembers what it has sent of one record, so that a running stage can send the rest."""

    def __init__(self, store: Store, record: Record) -> None:
        self.store, self.record = store, record
        self.ids: dict[str, str] = {}
        """The store's id of each run, by its recorded id."""
        self._points: Counter[tuple[str, str]] = Counter()

    def create(self, run: Run) -> str:
        """Start a run that the store cannot have yet, and return the store's id for it."""
        record = self.record
        tags = {key: value for key, value in record.run.tags.items() if key == "mlflow.user"}
        if run is not record.run:
            tags[PARENT_TAG] = self.ids[record.run.id]
        created = self.store.create_run(record.experiment, run.id, run.name, record.started, tags)
        self.ids[run.id] = self.ids[created] = created
        return created

    def describe(self) -> None:
        """Send each run's params, tags and data set."""
        from mlflow.entities import Param, RunTag

        record, client, upstream = self.record, self.store.client, self._upstream()
        for run in record.run.family():
            tags = {**record.run.tags, **hash_tags(record), **upstream, **run.tags}
            if NOTE_TAG in run.tags:
                tags[NOTE_TAG] = f"{run.tags[NOTE_TAG]}\n\n{upstream[NOTE_TAG]}"
            all_params = [Param(key, value) for key, value in logged_params(record, run).items()]
            all_tags = [RunTag(key, value[:_TAG_CHARS]) for key, value in tags.items()]
            client.log_batch(self._locate(run), params=all_params, tags=all_tags)
            if record.data_hash:
                client.log_inputs(self._locate(run), [_dataset(record)])

    def send_metrics(self) -> None:
        from mlflow.entities import Metric

        for run in self.record.run.family():
            run_id = self._locate(run)
            # With one timestamp, MLflow drops a point that is sent twice.
            fresh = [
                Metric(key, value, self.record.started, step)
                for key, points in run.metrics.items()
                for step, value in points[self._points[run.id, key] :]
            ]
            if fresh:
                self.store.client.log_batch(run_id, fresh)
            for key, points in run.metrics.items():
                self._points[run.id, key] = len(points)

    def finish(self, folder: Path) -> dict[str, str]:
        """Send all of an ended record, with its artifacts from `folder`. Returns `ids`."""
        record, client = self.record, self.store.client
        self.send_metrics()
        self.describe()
        _log_artifacts(self.store, self.ids[record.run.id], record, folder, record.artifacts)
        # The parent ends last, so its status says that everything has arrived.
        for run in (*record.run.children, record.run):
            client.set_terminated(self.ids[run.id], record.status, record.ended)
        return self.ids

    def _locate(self, run: Run) -> str:
        if run.id in self.ids:
            return self.ids[run.id]
        if (found := self.store.find(run.id)) is None:
            return self.create(run)
        if found.info.lifecycle_stage == "deleted":
            client = self.store.client
            experiment = client.get_experiment(found.info.experiment_id)
            if experiment.lifecycle_stage == "deleted":
                client.restore_experiment(experiment.experiment_id)
            if client.get_run(found.info.run_id).info.lifecycle_stage == "deleted":
                client.restore_run(found.info.run_id)
        self.ids[run.id] = found.info.run_id
        return self.ids[run.id]

    def _upstream(self) -> dict[str, str]:
        """Tags with the ids of the runs that this one read, and a description that links them."""
        tags, links = {}, []
        for step, recorded in self.record.upstream.items():
            info = found.info if (found := self.store.find(recorded)) else None
            tags[f"{UPSTREAM_TAG}{step.replace('@', '.')}"] = info.run_id if info else recorded
            if info:
                links.append(f"[{step}]({run_page(info.experiment_id, info.run_id)[1:]})")
        made_from = f" Made from {', '.join(links)}." if links else ""
        return {**tags, NOTE_TAG: f"`{self.record.step.command}`.{made_from}"}


def _log_artifacts(
    store: Store, run_id: str, record: Record, folder: Path, names: Sequence[str]
) -> None:
    # With its record, a run can be traced and compared after its outputs are gone.
    with TemporaryDirectory() as scratch:
        write_record(record, Path(scratch))
        store.client.log_artifact(run_id, str(Path(scratch) / RECORD))
    for name in names:
        if (folder / name).is_file():
            store.client.log_artifact(run_id, str(folder / name), name.rpartition("/")[0] or None)


def restore_artifacts(store: Store, record: Record, folder: Path) -> bool:
    """Log those again that the store has lost or cut short, if the files here are whole."""
    if (stored := store.find(record.run.id)) is None:
        return False
    run_id, parents = stored.info.run_id, {name.rpartition("/")[0] for name in record.artifacts}
    listed = (store.client.list_artifacts(run_id, parent or None) for parent in {"", *parents})
    sizes = {file.path: file.file_size for found in listed for file in found}
    lost = [
        name
        for name in record.artifacts
        if (file := folder / name).is_file()
        and sizes.get(name) != file.stat().st_size
        and digest_file(file) == record.outputs.get(name)
    ]
    if needed := bool(lost) or RECORD not in sizes:
        _log_artifacts(store, run_id, record, folder, lost)
    return needed


def hash_tags(record: Record) -> dict[str, str]:
    tags = {
        "adame.data_hash": record.data_hash,
        "adame.params_hash": record.params_hash,
        "adame.code_hash": record.code_hash,
    }
    if record.status == "FINISHED":
        tags["adame.content_hash"] = record.content_hash
    return tags


def logged_params(record: Record, run: Run) -> dict[str, str]:
    shared = {key: as_text(value) for key, value in record.params.items()}
    params = {**shared, **record.run.params, **run.params}
    return {key: value[:_PARAM_CHARS] for key, value in params.items()}


def edited_metrics(run: Run, stored: "StoredRun") -> dict[str, tuple[int, float]]:
    """The last recorded point of each metric for which the store shows something else."""
    last = {key: max(points) for key, points in run.metrics.items()}
    shown = stored.data.metrics
    return {
        key: (step, value)
        for key, (step, value) in last.items()
        if not math.isclose(shown.get(key, math.nan), value, rel_tol=1e-9, abs_tol=1e-12)
    }


def restate_metrics(store: Store, record: Record, run: Run, stored: "StoredRun") -> bool:
    """Log the recorded value after any that was edited. The edit stays in the metric's history."""
    from mlflow.entities import Metric

    # Where the hashes differ too, it may be the outputs that were edited.
    if not hash_tags(record).items() <= stored.data.tags.items():
        return False
    edited = edited_metrics(run, stored)
    for key, (step, value) in edited.items():
        history = store.client.get_metric_history(stored.info.run_id, key)
        last_step = max([step, *(point.step for point in history)])
        latest = max([record.started, *(point.timestamp for point in history)])
        store.client.log_batch(stored.info.run_id, [Metric(key, value, latest + 1, last_step)])
    return bool(edited)


def as_text(value: Any) -> str:
    """A param as MLflow shows it, which is also how YAML could spell it."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _dataset(record: Record) -> Any:
    """MLflow's own digests ignore late rows, so this carries our hash."""
    from mlflow.entities import Dataset, DatasetInput, InputTag

    about = dict(record.dataset)
    name, source = about.pop("name"), json.dumps({"uri": about.pop("source")})
    profile = json.dumps({"num_rows": about["examples"], **about})
    dataset = Dataset(name[:500], record.data_hash, "local", source, profile=profile)
    return DatasetInput(dataset, [InputTag("mlflow.data.context", record.stage)])
