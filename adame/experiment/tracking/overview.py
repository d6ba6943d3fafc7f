"""One line per setting in MLflow's UI: its `report` run, with all that it ran nested beneath.

This reads only the store, so it also arranges runs whose outputs are gone.
"""

import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from adame.experiment.tracking.keys import MEASURE_TAG, RECOMMENDED_TAG
from adame.experiment.tracking.store import PARENT_TAG, UPSTREAM_TAG, Store
from adame.migrations.tracking import metrics_missing_from_report

if TYPE_CHECKING:
    from mlflow.entities import Run

SETTING_TAG = "adame.setting"

_VIEW = "settings"
_REPORTS = "tags.`adame.stage` = 'report' AND status = 'FINISHED'"
_PARAMS_HASH = "adame.params_hash"
_HASHES = ("adame.data_hash", "adame.code_hash")
_MOST_PARAMS = 6
_RUNS_ON_A_PAGE = 100  # the UI loads no more until it is asked to


def nest_runs(store: Store, experiment: str) -> list["Run"]:
    """Give each new report its line. Returns the reports that have one."""
    reports = list(store.search([experiment], _REPORTS))
    for place, report in enumerate(reports):
        if SETTING_TAG not in report.data.tags:
            _nest(
                store, report, [earlier for earlier in reports[:place] if _repeats(report, earlier)]
            )
    return [
        report
        for place, report in enumerate(reports)
        if not any(_repeats(later, report) for later in reports[place + 1 :])
    ]


def save_view(store: Store, experiment: str) -> str:
    """Save the columns that tell the settings apart, as the UI's Share does. Returns the page."""
    lines = [run.data for run in nest_runs(store, experiment)]
    measures = {f"worst_{line.tags.get(MEASURE_TAG, 'error')}" for line in lines}
    worst = {k for line in lines for k in line.metrics if k.partition("/")[2] in measures}
    columns = [
        *(f"metrics.`{key}`" for key in sorted(worst)),
        *{f"tags.`{RECOMMENDED_TAG}`" for line in lines if RECOMMENDED_TAG in line.tags},
        *(f"params.`{key}`" for key in _varying([line.params for line in lines])[:_MOST_PARAMS]),
        *(f"tags.`{key}`" for key in _varying([line.tags for line in lines]) if key in _HASHES),
    ]
    crowded = lines and store.client.search_runs([experiment], max_results=_RUNS_ON_A_PAGE).token
    view = {
        "selectedColumns": columns,
        "columnWidths": {key: 6 * len(key) for key in columns},
        "columnOrder": columns,  # only these get their widths
        "searchFilter": _REPORTS if crowded else "",
    }
    store.client.set_experiment_tag(experiment, f"mlflow.sharedViewState.{_VIEW}", json.dumps(view))
    # Without workflowType, the UI opens its tracing view.
    return (
        f"/#/experiments/{experiment}/runs?workflowType=machine_learning&viewStateShareKey={_VIEW}"
    )


def _nest(store: Store, report: "Run", repeated: Sequence["Run"]) -> None:
    """A stage that several settings share stays beneath the first."""
    client, line = store.client, report.info.run_id
    used = _upstream(store, [report])
    _add_figures(store, report, used)
    used += _upstream(store, used)
    hashes = {run.data.tags.get(_PARAMS_HASH) for run in (report, *used)}
    ended = "status != 'FINISHED' AND status != 'RUNNING'"
    failed = store.search([report.info.experiment_id], ended)
    attempts = [run for run in failed if run.data.tags.get(_PARAMS_HASH) in hashes]
    free = (None, *(run.info.run_id for run in repeated))
    for run in (*used, *attempts, *repeated):
        if run.data.tags.get(PARENT_TAG) in free:
            client.set_tag(run.info.run_id, PARENT_TAG, line)
    setting = report.data.tags.get("dvc.experiment", report.data.tags[_PARAMS_HASH][:6])
    if report.info.run_name == f"report {setting[:40]}":  # the user may have given it a name
        client.update_run(line, name=f"setting {setting[:40]}")
    client.set_tag(line, SETTING_TAG, setting)


def _add_figures(store: Store, report: "Run", evaluations: Sequence["Run"]) -> None:
    """Make sure that the line of a setting shows AdaME's errors."""
    from mlflow.entities import Metric

    query = f"tags.`adame.method` = 'adame' AND tags.`{PARENT_TAG}` = "
    found = (
        store.search([run.info.experiment_id], f"{query}'{run.info.run_id}'") for run in evaluations
    )
    each = [run.data.metrics for runs in found for run in runs]
    means = metrics_missing_from_report(report.data.metrics, each)
    store.client.log_batch(
        report.info.run_id, [Metric(k, v, report.info.start_time, 0) for k, v in means.items()]
    )


def _upstream(store: Store, runs: Sequence["Run"]) -> list["Run"]:
    ids = {v for run in runs for k, v in run.data.tags.items() if k.startswith(UPSTREAM_TAG)}
    return [found for run_id in ids if (found := store.find(run_id))]


def _repeats(report: "Run", earlier: "Run") -> bool:
    """The same data and params gave the same figures. Other code may give others."""
    ours, theirs = report.data, earlier.data
    return all(ours.tags[k] == theirs.tags[k] for k in (_PARAMS_HASH, "adame.data_hash")) and all(
        ours.metrics.get(key, value) == value for key, value in theirs.metrics.items()
    )


def _varying(lines: Sequence[Mapping[str, str]]) -> list[str]:
    keys = {key for line in lines for key in line}
    return sorted(key for key in keys if len({line.get(key) for line in lines}) > 1)
