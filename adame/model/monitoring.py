"""What an export remembers of its training columns, and how new rows differ from that."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import numpy as np
import pandas as pd

from adame.core.arrays import Floats, Ints
from adame.data.examples import Examples
from adame.data.inputs import Features, Inputs
from adame.data.splits.partition import Partition
from adame.data.tables.features import make_features
from adame.errors import InputError
from adame.evaluation.bins import without_group_column
from adame.evaluation.changes import Change, Reference, find_changes, with_reliance
from adame.learners.base import Workspace
from adame.learners.sharing import for_one_batch
from adame.methods.scoring import BatchScores
from adame.model.folder import REFERENCE
from adame.model.predictor import Predictor
from adame.provenance.storage import read_json


class Opened(Protocol):
    """What `adame.load` gives."""

    folder: Path
    predictor: Predictor


def reference_of(
    table: Inputs | None, examples: Examples, partition: Partition
) -> Reference | None:
    """Of the training rows of `table`, which holds the `examples`. None if they have no columns."""
    if not isinstance(table, Features):
        return None
    rows, names = partition.train_rows, np.array(examples.domain_names, object)
    groups = examples.groups if partition.groups is None else partition.groups
    frame = without_group_column(table).iloc[rows]
    return Reference.of(frame, names[examples.domains[rows]].tolist(), groups[rows])


def changes_in(
    model: Opened,
    frame: pd.DataFrame,
    domains: Sequence[str] | None = None,
    groups: Ints | None = None,
) -> list[Change]:
    """`frame` holds rows as the model parses them. Raises `InputError` if it cannot tell."""
    schema, ensemble = model.predictor.schema, model.predictor.ensemble
    if schema is None or schema.kind != "table":
        raise InputError("This model reads no columns, so it cannot tell if inputs have changed.")
    if not (model.folder / REFERENCE).exists():
        raise InputError(
            "An earlier release exported this model without a summary of its columns, so it "
            "cannot tell which have changed. Export it again."
        )
    reference = Reference.from_json(read_json(model.folder / REFERENCE))
    changes = find_changes(reference, frame, domains, groups)
    if any(feature.type in ("text", "image") for feature in schema.features):
        return changes  # `frame` lacks these, and the model cannot answer without them

    def answer(rows: pd.DataFrame) -> Floats:
        answers = ensemble.answer(BatchScores(make_features(rows), for_one_batch(Workspace())).of)
        return answers.probabilities if model.predictor.class_names else answers.predicted

    return with_reliance(changes, reference, frame, answer)
