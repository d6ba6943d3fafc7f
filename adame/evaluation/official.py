"""What WILDS itself says of the predictions, and what a submission needs to know."""

import math
from dataclasses import dataclass
from pathlib import Path

from adame.data.examples import Examples
from adame.data.sources.registry import DataParams
from adame.evaluation.predictions import Predictions


@dataclass(frozen=True)
class Official:
    dataset: str
    classes: list[int]
    """WILDS' index of each of our classes: `data.classes` renumbers them."""
    rows: dict[str, int]
    """How many rows each of WILDS' splits has. A sample or a filter leaves us fewer."""
    metrics: dict[str, dict[str, dict[str, float]]]
    """By method, split and WILDS' own name."""


def official(
    params: DataParams, root: Path, examples: Examples, predictions: Predictions
) -> Official | None:
    """None unless the examples are from WILDS."""
    if params.source != "wilds":
        return None
    from adame.data.sources.wilds.catalog import find_benchmark, find_folder
    from adame.data.sources.wilds.dataset import read_dataset
    from adame.data.sources.wilds.metrics import official_metrics

    benchmark = find_benchmark(params.dataset)
    dataset = read_dataset(benchmark, find_folder(params, root))
    sizes = {split: int((dataset.splits == split).sum()) for split in predictions.split_names}

    def figures(method: str, split: str) -> dict[str, float]:
        in_split = predictions.splits == split
        predicted = predictions.predicted[predictions.index(method), in_split]
        found = official_metrics(params, root, examples, predictions.rows[in_split], predicted)
        return {name: value for name, value in found.items() if math.isfinite(value)}

    return Official(
        dataset=benchmark.name,
        classes=[dataset.class_names.index(name) for name in examples.class_names],
        rows={split: size for split, size in sizes.items() if size},
        metrics={
            method: {split: figures(method, split) for split in predictions.split_names}
            for method in predictions.methods.tolist()
        },
    )
