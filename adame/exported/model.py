"""An exported model: `load(folder).predict(inputs)`. It needs no project, DVC or MLflow."""

import json
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from adame.arrays import Floats, Ints
from adame.core.softmax import softmax
from adame.data.images.decoding import UnreadableImageError
from adame.data.inputs import Images, part_of
from adame.data.streams import Batch, Warn, log_warning, refuse_unreadable, stream_inputs
from adame.data.tables.columns import Columns
from adame.data.tables.schema import Schema
from adame.exported.cascade import Effort, Exit, cascade
from adame.exported.code import reading
from adame.exported.ensemble import Reader
from adame.exported.folder import check_files, read_manifest
from adame.learners.base import Workspace
from adame.learners.sharing import for_one_batch
from adame.methods.scoring import BatchScores

if TYPE_CHECKING:
    from adame.exported.mixture import Mixture

T = TypeVar("T")

BATCH = {"image": 512, "text": 1024, "table": 8192}
"""How many inputs are in memory at once, unless `load` is told otherwise."""


@dataclass(frozen=True, eq=False)
class Predicted:
    """The answers for some inputs, in their order."""

    names: list[str]
    """Each input's file, or else its number from 1."""
    classes: Ints
    """(n,) indices into `class_names`."""
    probabilities: Floats
    """(n, classes)"""
    gate: Floats
    """(n, gates), with no column if the model has no gate."""
    ids: list[str] | None = None
    """The cells of the column that `data.id` named, if the input has it."""


class Model:
    """Each method takes `inputs` in any form that `adame.data.streams.stream_inputs` reads."""

    def __init__(
        self, folder: Path, fast: bool, device: str, batch: int | None, trust_code: bool = False
    ) -> None:
        self.folder = folder.absolute()
        self.manifest = manifest = read_manifest(folder)
        check_files(folder, manifest)
        self.schema = Schema.from_json(manifest["schema"])
        self.class_names: tuple[str, ...] = tuple(manifest["class_names"])
        self.domain_names: tuple[str, ...] = tuple(manifest["sources"]["names"])
        self._reading = partial(reading, self.folder, manifest, trust_code)
        with self._reading():
            self.ensemble = Reader(self.folder).ensemble(manifest["ensemble"])
        self.gate_names = self.domain_names if self.ensemble.gate else ()
        self.columns = output_columns(manifest)
        exits = manifest["exits"] if fast else []
        self.exits = [Exit(Effort(**step["effort"]), step["margin"]) for step in exits]
        self.warn: Warn = log_warning
        """Is told of rows that were passed over, and of categories that training did not see."""
        self.typed = False
        """Whether predictions are typed even if `predict` is not asked for that."""
        self._batch = min(BATCH.get(one.type, BATCH["table"]) for one in self.schema.columns)
        self._batch = self._batch if batch is None else batch
        self._workspace = Workspace(device=device)

    def __repr__(self) -> str:
        row, kind = self.manifest["provenance"]["row"], self.schema.kind
        return f"<Model {row}: {kind} inputs, {len(self.class_names)} classes, in {self.folder}>"

    def predict(self, inputs: object, typed: bool = False) -> NDArray[Any]:
        """(n,) class names: text, or with `typed` the numbers or booleans that they all spell."""
        names: NDArray[Any] = self._classes(typed)[self._all(inputs).classes]
        return names

    def predict_proba(self, inputs: object) -> Floats:
        """(n, classes), in the order of `class_names`."""
        return self._all(inputs).probabilities

    def predict_gate(self, inputs: object) -> Floats:
        """(n, gates), in the order of `gate_names`."""
        return self._all(inputs).gate

    def predict_frame(self, inputs: object) -> pd.DataFrame:
        """All three in one pass, under `columns`, after the id column if there is one.

        The index is a data frame's own, or else each input's name.
        """
        predicted = self._all(inputs)
        numbers = np.hstack([predicted.probabilities, predicted.gate])
        index = pd.Index(predicted.names, name="input")
        if isinstance(inputs, pd.DataFrame) and not inputs.index.equals(pd.RangeIndex(len(index))):
            index = inputs.index
        frame = pd.DataFrame(numbers, index, self.columns[1:])
        frame.insert(0, self.columns[0], self._classes(False)[predicted.classes])
        if predicted.ids:
            frame.insert(0, self.schema.id, predicted.ids, allow_duplicates=True)
        return frame

    def stream(self, inputs: object) -> Iterator[Predicted]:
        """The answers batch by batch, for inputs that do not fit in memory."""
        for batch, (logits, gate) in self._each(
            inputs, partial(cascade, self.ensemble, self.exits)
        ):
            gate = gate[:, : len(self.gate_names)]
            yield Predicted(batch.names, logits.argmax(axis=1), softmax(logits), gate, batch.ids)

    def mixture(self, inputs: object) -> "Mixture":
        """Which mixture of the sources the inputs are, and the error to expect on them."""
        from adame.exported.mixture import Estimator

        with self._reading():
            estimator = Estimator(self.folder, self.manifest["sources"])
        return estimator.estimate(q for _, q in self._each(inputs, estimator.read))

    def _each(
        self, inputs: object, work: Callable[[BatchScores, Ints], T]
    ) -> Iterator[tuple[Batch, T]]:
        """Each batch, and the result of `work` on all of its rows."""
        for batch in stream_inputs(inputs, self.schema, self._batch, self.warn):
            workspace = for_one_batch(self._workspace)
            try:
                result = work(BatchScores(batch.inputs, workspace), np.arange(len(batch.names)))
            except UnreadableImageError:
                images = part_of(batch.inputs, "image")
                assert isinstance(images, Images)
                refuse_unreadable(batch.names, images.items, inputs)
                raise
            self._workspace = for_one_batch(workspace)
            yield batch, result

    def _all(self, inputs: object) -> Predicted:
        classes, gates = len(self.class_names), len(self.gate_names)
        none = Predicted([], np.empty(0, int), np.empty((0, classes)), np.empty((0, gates)))
        parts = [none, *self.stream(inputs)]
        return Predicted(
            [name for part in parts for name in part.names],
            np.concatenate([part.classes for part in parts]),
            np.concatenate([part.probabilities for part in parts]),
            np.concatenate([part.gate for part in parts]),
            [one for part in parts for one in part.ids or ()] or None,
        )

    def _classes(self, typed: bool) -> NDArray[Any]:
        """`007` and `7` may be two classes, so a name with leading zeros keeps all as text."""
        if typed or self.typed:
            with suppress(ValueError):
                values = [json.loads(name.lower()) for name in self.class_names]
                if {*map(type, values)} in ({bool}, {int}, {float}, {int, float}):
                    return np.array(values)
        return np.array(self.class_names)


def output_columns(manifest: Mapping[str, Any]) -> list[str]:
    gates = manifest["sources"]["names"] if manifest["ensemble"]["gate"] else []
    probabilities = (f"probability_{name}" for name in manifest["class_names"])
    return ["prediction", *probabilities, *(f"gate_{name}" for name in gates)]


def load(
    folder: str | os.PathLike[str],
    *,
    fast: bool = False,
    device: str = "auto",
    batch: int | None = None,
    typed: bool = False,
    decimal: str | None = None,
    trust_code: bool = False,
) -> Model:
    """Open a folder that `adame export` wrote. No file is fetched.

    No code in it is run without `trust_code`, and a model that needs some is refused.
    With `fast`, an input whose class is clear skips the rest of the ensemble, and its
    probabilities are those of the part that ran. `device` is `auto`, `cpu`, `cuda` or `cuda:N`.
    `typed` is as for `Model.predict`. `decimal` is the inputs' decimal mark, if not training's.
    Raises `InputError` if the folder is damaged or comes from a newer release.
    """
    model = Model(Path(folder).expanduser(), fast, device, batch, trust_code)
    model.typed = typed
    if mark := Columns(decimal=decimal).decimal:
        model.schema = replace(model.schema, decimal=mark, thousands=True)
    return model
