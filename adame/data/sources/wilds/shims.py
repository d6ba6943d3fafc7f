"""All that fixes or reaches inside wilds 2.0.0, which is no longer maintained."""

import importlib
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL import Image

from adame.core.arrays import Ints
from adame.data.sources.wilds.catalog import Benchmark


@cache
def dataset_class(name: str) -> Any:
    """wilds' class for a data set, with our fixes."""
    with _no_side_effects():
        module = importlib.import_module(f"wilds.datasets.{name}_dataset")
    metric: Any = importlib.import_module("wilds.common.metrics.metric")
    metric.avg_over_groups = _avg_over_groups
    if name == "fmow":
        # Some timestamps have fractions of a second, and pandas 2 holds all to the first's format.
        to_datetime = partial(pd.to_datetime, format="ISO8601")
        vars(module)["pd"] = SimpleNamespace(read_csv=pd.read_csv, to_datetime=to_datetime)
    if name == "celebA":
        vars(module)["pd"] = SimpleNamespace(read_csv=_read_celeba)
    members = vars(module).values()
    return next(member for member in members if getattr(member, "_dataset_name", None) == name)


def _read_celeba(path: str) -> pd.DataFrame:
    """wilds turns -1 into 0 in `values`, which pandas 3 makes read-only if they are one block."""
    table = pd.read_csv(path)
    return table.astype({table.columns[-1]: "int32"})  # two types, so `values` is a copy


def open_dataset(benchmark: Benchmark, parent: Path) -> Any:
    """wilds' own object for the copy under `parent`, with the official splits."""
    constructor = dataset_class(benchmark.name)
    with warnings.catch_warnings():
        # wilds wraps pandas' read-only arrays as tensors, and never writes to them.
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        return constructor(version=benchmark.version, root_dir=str(parent), download=False)


def official_archive(benchmark: Benchmark) -> tuple[str, int]:
    """The address of a data set's archive, and its rough size in bytes (0 if it is unknown)."""
    about = dataset_class(benchmark.name)._versions_dict[benchmark.version]
    return about["download_url"], about["compressed_size"] or 0


def raw_inputs(dataset: Any) -> list[str]:
    """Each row's text or file name. wilds' public interface would decode the images."""
    if dataset.dataset_name == "fmow":
        return [f"rgb_img_{number}.png" for number in dataset.full_idxs.tolist()]
    return list(dataset._input_array)


def groups(dataset: Any) -> Ints:
    """Rows that are near-copies share a number: those of a site, a person or a sequence."""
    keys, people = range(len(dataset)), Path(dataset.data_dir, "identity_CelebA.txt")
    if dataset.dataset_name == "fmow":
        keys = dataset.metadata["img_path"].iloc[dataset.full_idxs].str.rpartition("/")[0]
    elif dataset.dataset_name == "camelyon17":
        keys = dataset._metadata_df["patient"]
    elif people.exists():  # one of CelebA's own files, which WILDS does not read
        keys = pd.read_csv(people, sep=r"\s+", header=None, index_col=0)[1][raw_inputs(dataset)]
    elif dataset.dataset_name == "iwildcam":
        return np.asarray(dataset.metadata_array[:, dataset.metadata_fields.index("sequence")])
    return np.unique(keys, return_inverse=True)[1]


def class_names(dataset: Any) -> list[str] | None:
    """The names of the classes, where wilds has them."""
    names = getattr(dataset, "category_to_idx", None)
    if names is None:
        names = (dataset.metadata_map or {}).get("y")
    return None if names is None else [str(name).strip() for name in names]


@contextmanager
def _no_side_effects() -> Iterator[None]:
    """Importing wilds asks PyPI for its newest version, and lifts Pillow's limit on pixels."""
    modules: dict[str, Any] = sys.modules
    outdated, limit = modules.get("outdated"), Image.MAX_IMAGE_PIXELS
    modules["outdated"] = None  # makes its import fail, which wilds allows for
    try:
        yield
    finally:
        Image.MAX_IMAGE_PIXELS = limit
        del modules["outdated"]
        if outdated is not None:
            modules["outdated"] = outdated


def _avg_over_groups(
    values: torch.Tensor, groups: torch.Tensor, count: int
) -> tuple[torch.Tensor, torch.Tensor]:
    """The mean and size of each group, (count,), without torch_scatter. An empty one has mean 0."""
    sizes = torch.bincount(groups, minlength=count).float()
    return values.new_zeros(count).index_add(0, groups, values) / sizes.clamp(min=1), sizes
