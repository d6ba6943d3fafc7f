"""An assessment's MLflow run, which names the hashes of the data and of each model."""

import json
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path

from adame.evaluation.figures import Figures
from adame.experiment.assessment.entrants import Entrant
from adame.experiment.assessment.results import SPLIT, AssessedTable
from adame.experiment.tracking.evaluation_log import figure_metrics
from adame.experiment.tracking.keys import MEASURE_TAG, slug
from adame.experiment.tracking.publishing import as_text
from adame.experiment.tracking.registry import DIGEST_TAG, figure_tags
from adame.experiment.tracking.store import Store, experiment_name
from adame.experiment.tracking.tracker import now
from adame.provenance.source import source_hash

_PREFIX = "assessed"


def start_run(store: Store, table: AssessedTable) -> str:
    tags = {
        "adame.stage": "assess",
        "adame.data_hash": table.data["hash"],
        "adame.code_hash": source_hash(),
        **{f"{DIGEST_TAG}.{slug(name)}": found for name, found in table.models.items()},
        **({MEASURE_TAG: table.rows[0].measure} if table.rows else {}),
    }
    name, experiment = f"assess {table.data['name']}"[:250], experiment_name("assessments")
    with store.requesting():
        return store.create_run(experiment, uuid.uuid4().hex, name, now(), tags)


def finish_run(
    store: Store,
    run: str,
    table: AssessedTable,
    figures: Mapping[str, Figures],
    entrants: Sequence[Entrant],
    folder: Path,
) -> None:
    """Log the figures and the files in `folder`, and give each assessed version its own figures."""
    from mlflow.entities import Dataset, DatasetInput, Metric, Param

    client, data, ended = store.client, table.data, now()
    metrics = [
        Metric(f"{slug(name)}/{key}", value, ended, 0)
        for name, found in figures.items()
        for key, value in figure_metrics(SPLIT, found)
    ]
    params = {f"data.{key}": value for key, value in data.items()}
    params |= {"models": [*(figures or table.models)], "promotion": str(table.promotion or "")}
    source = json.dumps({"uri": data["name"]})
    with store.requesting():
        client.log_batch(
            run, metrics, [Param(k, as_text(v)[:6000]) for k, v in params.items() if v]
        )
        client.log_inputs(run, [DatasetInput(Dataset(data["name"], data["hash"], "local", source))])
        client.log_artifacts(run, str(folder))
        client.set_terminated(run)
        for entrant in entrants:
            if (version := entrant.version) and entrant.name in figures:
                tags = {f"{_PREFIX}.run": run, f"{_PREFIX}.data_hash": data["hash"]}
                for key, value in (figure_tags(_PREFIX, figures[entrant.name]) | tags).items():
                    client.set_model_version_tag(version.name, str(version.number), key, value)
