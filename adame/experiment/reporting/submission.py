"""The files that the WILDS leaderboard takes: one per method, split and seed."""

from collections.abc import Sequence

import numpy as np

from adame.data.sources.wilds.catalog import find_benchmark
from adame.data.sources.wilds.metrics import submission_name
from adame.evaluation.report.measured import short_splits
from adame.experiment.reporting.replicates import Evaluated
from adame.experiment.tracking.keys import slug

FOLDER = "submission"


def submission_files(replicates: Sequence[Evaluated]) -> dict[str, str]:
    """The text of each file, by its path from `results/`. Empty unless the data is from WILDS."""
    files = {}
    for evaluated in replicates:
        official, predictions = evaluated.evaluation.official, evaluated.predictions
        if official is None:
            continue
        classes = np.array(official.classes)
        for method in evaluated.evaluation.methods:
            predicted = classes[predictions.predicted[predictions.index(method)]]
            for split in official.rows:
                name = submission_name(official.dataset, split, evaluated.replicate)
                lines = (f"{label}\n" for label in predicted[predictions.splits == split].tolist())
                files[f"{FOLDER}/{slug(method)}/{official.dataset}/{name}"] = "".join(lines)
    if files and (reason := why_not_submit(replicates[0], len(replicates))):
        files[f"{FOLDER}/DO-NOT-SUBMIT.txt"] = reason + "\n"
    return files


def why_not_submit(evaluated: Evaluated, seeds: int | None = None) -> str | None:
    if evaluated.record.params.get("smoke"):
        return "These submission files are from a smoke run. Set smoke: false for real ones."
    if not (short := short_splits(evaluated)):
        official = evaluated.evaluation.official
        if official and seeds and seeds < (least := find_benchmark(official.dataset).seeds):
            return f"The leaderboard asks for {least} seeds. Set replicates to {[*range(least)]}."
        return None
    split, (ours, theirs) = short.popitem()
    return (
        f"These submission files cover {ours:,} of the {theirs:,} rows of {split}, and the "
        "leaderboard needs all. Unset data.classes, data.domains, data.max_per_domain and "
        "data.skip_unreadable."
    )
