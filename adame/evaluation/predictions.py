"""`predictions.npz`: what each method said of each evaluated row, and the truth beside it."""

import zipfile
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from adame.arrays import Bools, Floats, Ints
from adame.core.decision import Answers
from adame.data.examples import Examples
from adame.data.splits.partition import Partition
from adame.errors import InputError
from adame.storage import atomic, newer_format

if TYPE_CHECKING:
    from adame.methods.ensemble import Ensemble

FILE = "predictions.npz"
FORMAT = 1
SPLIT_ORDER = ("dev", "id_val", "val", "id_test", "test")


@dataclass(frozen=True, eq=False)
class Predictions:
    """The truth is stored too, so that two evaluations can be compared without their data."""

    rows: Ints
    """(n,) indices into the examples."""
    digests: NDArray[np.bytes_]
    """(n,) the content hash of each row's input."""
    splits: NDArray[np.str_]
    labels: Ints
    domains: Ints
    """(n,) indices into the data's own domains."""
    groups: Ints
    methods: NDArray[np.str_]
    """(methods,)"""
    predicted: Ints
    """(methods, n) class indices."""
    confidence: Floats
    """(methods, n) the probability that the method gave its predicted class."""

    @property
    def split_names(self) -> list[str]:
        """Validation splits before test splits."""
        found: list[str] = np.unique(self.splits).tolist()
        unknown = [name for name in found if name not in SPLIT_ORDER]
        return unknown + [name for name in SPLIT_ORDER if name in found]

    def index(self, method: str) -> int:
        return int(self.methods.tolist().index(method))

    def wrong(self, method: str) -> Bools:
        """(n,)"""
        wrong: Bools = self.predicted[self.index(method)] != self.labels
        return wrong


def eval_answers(ensemble: "Ensemble", examples: Examples, partition: Partition) -> Answers:
    """On the evaluated rows. An ensemble that is told the domain gets each row's."""
    given = np.array(partition.clusters)[examples.domains[partition.eval_rows]]
    return ensemble.answer(lambda member: member.eval_scores, given)


def predict(
    ensembles: Mapping[str, "Ensemble"], examples: Examples, partition: Partition
) -> Predictions:
    rows = partition.eval_rows
    predicted = np.zeros((len(ensembles), len(rows)), np.int32)
    confidence = np.zeros(predicted.shape, np.float32)
    for index, ensemble in enumerate(ensembles.values()):
        answers = eval_answers(ensemble, examples, partition)
        predicted[index] = answers.predicted
        confidence[index] = answers.probabilities[np.arange(len(rows)), answers.predicted]
    return Predictions(
        rows=rows.astype(np.int64),
        digests=examples.inputs.digests[rows],
        splits=partition.splits[rows],
        labels=examples.labels[rows].astype(np.int32),
        domains=examples.domains[rows].astype(np.int32),
        groups=examples.groups[rows].astype(np.int64),
        methods=np.array(list(ensembles), np.str_),
        predicted=predicted,
        confidence=confidence,
    )


def joined(fits: Sequence[Predictions]) -> Predictions:
    """Those of several fits of the same methods, one after the other."""
    arrays = {
        name: np.concatenate([vars(one)[name] for one in fits], axis=min(array.ndim - 1, 1))
        for name, array in vars(fits[0]).items()
    }
    return Predictions(**arrays | {"methods": fits[0].methods})


def save_predictions(predictions: Predictions, folder: Path) -> None:
    """Equal predictions give equal bytes: the archive holds no time and no system's mark."""
    arrays = {field.name: getattr(predictions, field.name) for field in fields(predictions)}
    with atomic(folder / FILE) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for name, array in {"format": np.array(FORMAT, np.int64), **arrays}.items():
            entry = zipfile.ZipInfo(f"{name}.npy")
            entry.create_system, entry.compress_type = 3, zipfile.ZIP_DEFLATED
            with archive.open(entry, "w", force_zip64=True) as file:
                np.save(file, array, allow_pickle=False)


def load_predictions(folder: Path) -> Predictions:
    path = folder / FILE
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as stored:
            if (found := int(stored["format"])) <= FORMAT:
                return Predictions(**{f.name: stored[f.name] for f in fields(Predictions)})
    except FileNotFoundError:
        raise InputError(f"{path} is missing. Run `adame evaluate`.") from None
    except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile, zlib.error):
        raise InputError(f"{path} is damaged. Run `adame evaluate`.") from None
    raise newer_format(path, found, FORMAT)
