"""The last link: what MLflow shows against what the stages recorded."""

from collections.abc import Collection, Iterator, Sequence

from adame.experiment.audit.findings import BrokenLinkError, Caveat, Passed, command
from adame.experiment.project.records import Record, Run
from adame.experiment.tracking.publishing import edited_metrics, hash_tags, logged_params
from adame.experiment.tracking.store import Store, StoreError
from adame.experiment.tracking.tracker import has_logged

_LINK, _SYNC = "MLflow", "adame sync"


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
        if run is record.run or run.tags.get("adame.method") in methods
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
