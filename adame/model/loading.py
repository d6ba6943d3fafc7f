"""An exported model: `load(folder).predict(inputs)`. It needs no project, DVC or MLflow."""

import json
import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import compress
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from adame.core.arrays import Floats
from adame.data.images.decoding import UnreadableImageError
from adame.data.inputs import Images, part_of
from adame.data.names import column_key, listing
from adame.data.schema import Columns, Schema
from adame.data.streams import InputBatch, Warn, log_warning, refuse_unreadable, stream_inputs
from adame.errors import InputError
from adame.learners.base import Workspace
from adame.learners.sharing import for_one_batch
from adame.methods.scoring import BatchScores
from adame.model.code import reading
from adame.model.ensemble import Reader
from adame.model.folder import check_files, read_manifest
from adame.model.manifest import output_columns, read_predictor
from adame.model.mixture import Mixture, mixture_of, read_batch
from adame.model.monitoring import changes_in
from adame.model.names import JOINER, Labels, domain_names, spelt_labels
from adame.model.predictor import Predicted, wrong_count

T = TypeVar("T")

BATCH = {"image": 512, "text": 1024, "table": 8192}
"""How many inputs are in memory at once, unless `load` is told otherwise."""


class LoadedModel:
    """A folder's predictor, on inputs in any form that `adame.data.streams.stream_inputs` reads.

    A model that was fitted with `domain_known` takes the domain from `sample_domain`, which is
    one name or one for each input, or else from the inputs' own column.
    """

    def __init__(
        self, folder: Path, fast: bool, device: str, batch: int | None, trust_code: bool = False
    ) -> None:
        self.folder = folder.absolute()
        self.manifest = read_manifest(folder)
        check_files(folder, self.manifest)
        self._reading = partial(reading, self.folder, self.manifest, trust_code)
        with self._reading():
            predictor = read_predictor(self.folder, self.manifest)
        self.predictor = predictor if fast else replace(predictor, exits=())
        assert predictor.schema is not None
        self.schema: Schema = predictor.schema
        self.ensemble, self.class_names = predictor.ensemble, predictor.class_names
        self.labels: Labels = predictor.labels
        """What `predict` gives for each of `class_names`."""
        self.domain_names = predictor.domains.names
        self.gate_names = self.domain_names if self.ensemble.gate else ()
        self.columns = output_columns(self.manifest)
        self.warn: Warn = log_warning
        """Hears of inputs that were passed over, and of categories that training did not see."""
        self.coverage: float | None = None
        """If set, `predict_frame` and `stream` add sets or intervals."""
        usual = min(BATCH.get(column.type, BATCH["table"]) for column in self.schema.columns)
        self._batch = usual if batch is None else batch
        self._workspace = Workspace(device=device)

    def __repr__(self) -> str:
        what = f"{len(self.class_names)} classes" if self.class_names else "regression"
        row, kind = self.manifest["provenance"]["row"], self.schema.kind
        return f"<Model {row}: {kind} inputs, {what}, in {self.folder}>"

    def predict(
        self, inputs: object, typed: bool = False, sample_domain: ArrayLike | None = None
    ) -> NDArray[Any]:
        """(n,) values, or labels. With `typed`, text that spells numbers or booleans gives them."""
        labels = spelt_labels(self.class_names) if typed else self.labels
        return _decoded(self._all(inputs, sample_domain), labels)

    def predict_proba(self, inputs: object, sample_domain: ArrayLike | None = None) -> Floats:
        """(n, classes), in the order of `class_names`."""
        return self._all(inputs, sample_domain).probabilities

    def predict_gate(self, inputs: object, sample_domain: ArrayLike | None = None) -> Floats:
        """(n, gates), in the order of `gate_names`."""
        return self._all(inputs, sample_domain).gate

    def predict_frame(self, inputs: object, sample_domain: ArrayLike | None = None) -> pd.DataFrame:
        """All three in one pass.

        Inputs from pandas keep their index, and those from files have their names. Any others
        get the default index, so that the columns can be assigned to a frame of the same rows.
        """
        frame = self.as_frame(self._all(inputs, sample_domain))
        if isinstance(inputs, pd.DataFrame | pd.Series) and len(inputs) == len(frame):
            return frame.set_axis(inputs.index)
        from_files = isinstance(inputs, str | os.PathLike) or not all(map(str.isdigit, frame.index))
        return frame if from_files else frame.reset_index(drop=True)

    def as_frame(self, predicted: Predicted, labels: Labels = ()) -> pd.DataFrame:
        """Under `columns`, after any id column, and before any `set`, or `low` and `high`.

        `labels` take the place of the model's in the column `prediction`.
        """
        numbers = np.hstack([predicted.probabilities, predicted.gate])
        frame = pd.DataFrame(numbers, pd.Index(predicted.names, name="input"), self.columns[1:])
        frame.insert(0, self.columns[0], _decoded(predicted, labels or self.labels))
        if predicted.ids:
            frame.insert(0, self.schema.id, predicted.ids, allow_duplicates=True)
        if predicted.covered is not None and self.labels:
            sets = (list(compress(self.labels, chosen)) for chosen in predicted.covered)
            frame["set"] = [json.dumps(labels, ensure_ascii=False) for labels in sets]
        elif predicted.covered is not None:
            frame[["low", "high"]] = predicted.covered
        return frame

    def stream(self, inputs: object, sample_domain: ArrayLike | None = None) -> Iterator[Predicted]:
        """The answers batch by batch, for inputs that do not fit in memory."""
        given = None if sample_domain is None else domain_names(sample_domain)
        warn_once, done = cache(self.warn), 0

        def answer(scores: BatchScores, batch: InputBatch) -> Predicted:
            end = done + len(batch.names)
            domains = self._domain_column(batch) if given is None else given
            if given is not None and len(given) != 1:
                if len(given) < end:
                    raise wrong_count(len(given), f"{end} or more")
                domains = given[done:end]
            found = self.predictor.predict(scores, domains, self.coverage, warn_once)
            ids = batch.carried.get(self.schema.id or "", ())
            gate = found.gate[:, : len(self.gate_names)]
            return replace(found, gate=gate, names=batch.names, ids=ids)

        for part in self._each(inputs, answer):
            done += len(part.names)
            yield part
        if given is not None and len(given) not in (1, done):
            raise wrong_count(len(given), done)

    def mixture(self, inputs: object) -> Mixture:
        """Which mixture of the domains the inputs are, and the error to expect on them."""
        with self._reading():
            q = Reader(self.folder).gate(self.manifest["sources"]["q"])
        batches = self._each(inputs, lambda scores, _: read_batch(q, scores))
        return mixture_of(self.manifest, batches, partial(changes_in, self))

    def _domain_column(self, batch: InputBatch) -> Sequence[str] | None:
        """Each input's domain, if the model takes one and the inputs have its columns."""
        if not (self.schema.domain and batch.carried.keys() >= set(self.schema.domain)):
            return None
        columns = (batch.carried[name] for name in self.schema.domain)
        return [JOINER.join(parts) for parts in zip(*columns, strict=True)]

    def _each(self, inputs: object, work: Callable[[BatchScores, InputBatch], T]) -> Iterator[T]:
        """Parse the inputs, and do `work` on each batch."""
        names = (*(column.name for column in self.schema.columns), *self.schema.domain)
        check_records(inputs, lambda key: column_key(str(key)) in map(column_key, names))
        for batch in stream_inputs(inputs, self.schema, self._batch, self.warn):
            workspace = for_one_batch(self._workspace)
            try:
                result = work(BatchScores(batch.inputs, workspace), batch)
            except UnreadableImageError:
                images = part_of(batch.inputs, "image")
                assert isinstance(images, Images)
                refuse_unreadable(batch.names, images.items, inputs)
                raise
            self._workspace = for_one_batch(workspace)
            yield result

    def _all(self, inputs: object, sample_domain: ArrayLike | None) -> Predicted:
        classes, gates = len(self.class_names), len(self.gate_names)
        none = Predicted(np.empty(0, int), np.empty((0, classes)), np.empty((0, gates)))
        parts = [none, *self.stream(inputs, sample_domain)]
        covered = [part.covered for part in parts if part.covered is not None]
        return Predicted(
            np.concatenate([part.classes for part in parts]),
            np.concatenate([part.probabilities for part in parts]),
            np.concatenate([part.gate for part in parts]),
            np.concatenate(covered) if covered else None,
            [name for part in parts for name in part.names],
            [cell for part in parts for cell in part.ids],
        )


def _decoded(predicted: Predicted, labels: Labels) -> NDArray[Any]:
    return np.array(labels)[predicted.classes] if labels else predicted.classes


def load(
    folder: str | os.PathLike[str],
    *,
    fast: bool = False,
    device: str = "auto",
    batch: int | None = None,
    typed: bool = False,
    decimal: str | None = None,
    coverage: float | None = None,
    trust_code: bool = False,
) -> LoadedModel:
    """Open a folder that `adame export` wrote. No file is fetched.

    No code in it is run without `trust_code`, and a model that needs some is refused.
    With `fast`, an input whose class is clear skips the rest of the ensemble, and its
    probabilities are those of the part that ran. `device` is `auto`, `cpu`, `cuda` or `cuda:N`.
    `typed` is as for its `predict`. `decimal` is the inputs' decimal mark, if not training's.
    `coverage` adds sets or intervals that hold the truth at that rate in every source domain.
    Raises `InputError` if the folder is damaged or comes from a newer release.
    """
    if fast and coverage is not None:
        raise InputError("A coverage is promised for the whole ensemble only. Leave out fast.")
    model = LoadedModel(Path(folder).expanduser(), fast, device, batch, trust_code)
    model.coverage = coverage
    if typed:
        model.labels = spelt_labels(model.class_names)
    if mark := Columns(decimal=decimal).decimal:
        model.schema = replace(model.schema, decimal=mark, thousands=True)
    return model


def check_records(
    records: object, is_read: Callable[[Any], bool], required: Collection[str] = ()
) -> None:
    """Refuse a record that is empty, has a misspelt key, or lacks a `required` key.

    This must come before the records become a data frame, where a key that one of them lacks
    cannot be told from a missing value. `is_read` says whether the model reads a key.
    """
    if not (isinstance(records, list | tuple) and all(isinstance(r, Mapping) for r in records)):
        return
    first_with: dict[frozenset[Any], int] = {}
    for number, record in enumerate(records, 1):
        first_with.setdefault(frozenset(record), number)
    read = {key for keys in first_with for key in keys if is_read(key)}
    usual = read.union(*(keys for keys in first_with if keys >= read))
    for keys, number in first_with.items():
        lacking, unknown = read - keys, keys - usual
        if lacking and (unknown or lacking == read or not lacking.isdisjoint(required)):
            has = f", and has {_shown(unknown)}, which the model does not read" * bool(unknown)
            raise InputError(
                f"Record {number} lacks {_shown(lacking)}{has}. Spell each key as the model card "
                "does, and give null (in Python, None) for a missing value."
            )


def _shown(keys: Collection[Any]) -> str:
    return listing(sorted(map(repr, keys)))
