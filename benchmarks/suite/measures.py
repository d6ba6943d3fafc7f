"""A saved fit's figures on the test rows, and on resamples of the test groups."""

import json
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

RESAMPLES = 1000


class Judge:
    """Every figure is an array: its value, then its value in each resample.

    All fits of a table get the same resamples, so their ratios are paired.
    """

    def __init__(self, folder: Path, smallest_cell: int) -> None:
        self.rows = pd.read_parquet(folder / "test.parquet")
        self.classes = pd.Index(np.unique(pd.read_parquet(folder / "train.parquet")["label"]))
        self.smallest_cell = smallest_cell
        self.groups, names = pd.factorize(self.rows["group"])
        random = np.random.default_rng(zlib.crc32(folder.name.encode()))
        drawn = random.multinomial(len(names), np.full(len(names), 1 / len(names)), RESAMPLES)
        self.draws = np.vstack([np.ones(len(names)), drawn], dtype=np.float32).T.copy()

    def figures(self, result: Path, setting: str) -> tuple[dict[str, Any], dict[str, Any]]:
        """The figures, of which `worst` is the setting's measure, and what else the fit tells."""
        with np.load(result) as saved:
            arrays = dict(saved)
        about, labels = json.loads(str(arrays["about"])), self.rows["label"]
        figures = {}
        if setting == "regression":
            parts = self._means((arrays["predictions"] - labels) ** 2) ** 0.5
        else:
            wrong = labels.astype(str) != arrays["predictions"]
            parts = self._means(wrong, by_class=setting in ("balanced", "worst-class"))
            if setting == "balanced":
                parts = parts.groupby(level="domain").mean()
            # A class that no training row has is found at -1, in a column of zeros.
            padded = np.pad(arrays["probabilities"], ((0, 0), (0, 1)))
            true = padded[np.arange(len(labels)), self.classes.get_indexer(labels)]
            figures["log_loss"] = self._means(-np.log(true.clip(1e-7))).max().to_numpy()
        figures = {"worst": parts.max().to_numpy(), "mean": parts.mean().to_numpy(), **figures}
        if "covered" in arrays:
            about["least_coverage"] = self._least_coverage(arrays["covered"], setting)
        for name, seconds in about.pop("seconds").items():
            figures[f"{name}_seconds"] = np.array([seconds])
        return figures, about

    def _least_coverage(self, covered: Any, setting: str) -> float | None:
        """Among the domains of 1,000 test rows or more."""
        labels = self.rows["label"]
        if setting == "regression":
            hits = labels.between(*covered.T)
        else:
            hits = pd.Series(covered[np.arange(len(labels)), self.classes.get_indexer(labels)])
        rates = hits.groupby(self.rows["domain"]).agg(["mean", "size"]).query("size >= 1000")
        return round(float(rates["mean"].min()), 4) if len(rates) else None

    def _means(self, losses: Any, by_class: bool = False) -> pd.DataFrame:
        """A row per domain or large enough (domain, class) cell, and a column per resample."""
        cells = self.rows.groupby(["domain", "label"] if by_class else ["domain"])
        where, sizes = (cells.ngroup().to_numpy(), self.groups), cells.size()
        totals, counts = (
            pd.DataFrame(sparse.csr_array((np.float32(values), where)) @ self.draws, sizes.index)
            for values in (np.asarray(losses), np.ones(len(losses)))
        )
        return (totals / counts)[sizes >= (self.smallest_cell if by_class else 1)].astype(float)
