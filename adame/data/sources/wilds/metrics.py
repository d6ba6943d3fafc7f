"""WILDS' own figures for a set of predictions, and the names of its submission files."""

from pathlib import Path

import numpy as np

from adame.core.arrays import Ints
from adame.data.examples import Examples
from adame.data.images.sequences import LinkedImages
from adame.data.inputs import Images, Texts
from adame.data.sources.registry import DataParams
from adame.data.sources.wilds.catalog import find_benchmark, find_folder
from adame.errors import InputError


def submission_name(dataset: str, split: str, seed: int) -> str:
    """The file that the leaderboard expects: one class index per line, in the examples' order."""
    return f"{dataset}_split:{split}_seed:{seed}_epoch:best_pred.csv"


def official_metrics(
    params: DataParams, root: Path, examples: Examples, rows: Ints, predictions: Ints
) -> dict[str, float]:
    """What wilds' `eval` gives for `predictions`, (m,), of the examples numbered `rows`, (m,).

    These are its summary figures under its own names, such as `acc_avg` and `acc_worst_region`.
    Its figures for single groups are left out: Amazon has thousands.
    """
    import torch

    from adame.data.sources.wilds.dataset import read_dataset

    folder = find_folder(params, root)
    dataset = read_dataset(find_benchmark(params.dataset), folder)
    inputs = examples.inputs
    if isinstance(inputs, Texts):
        items = inputs.items
    elif isinstance(inputs, Images) and isinstance(inputs.items, LinkedImages):
        items = inputs.items.names
    else:
        raise InputError("These examples are not from WILDS. Run `adame download` again.")

    # A filter or a sample renumbers rows, and `data.classes` renumbers classes.
    keys = zip(
        (items[row] for row in rows.tolist()),
        (examples.domain_names[domain] for domain in examples.domains[rows].tolist()),
        (examples.class_names[label] for label in examples.labels[rows].tolist()),
        strict=True,
    )
    try:
        official_rows = torch.tensor([dataset.row_of[key] for key in keys])
    except KeyError:
        raise InputError(
            f"{folder} has changed since its examples were read. Run `dvc repro`."
        ) from None
    classes = np.array([dataset.class_names.index(name) for name in examples.class_names])
    figures, _ = dataset.official.eval(
        torch.from_numpy(classes[predictions]),
        dataset.official.y_array[official_rows],
        dataset.official.metadata_array[official_rows],
    )
    return {name: float(value) for name, value in figures.items() if ":" not in name}
