"""An exported model: `load(folder).predict(inputs)`. It needs no project, DVC or MLflow."""

import json
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from adame.arrays import Floats, Ints
from adame.data.images.decoding import UnreadableImageError
from adame.data.inputs import Images, part_of
from adame.data.names import fold, listing
from adame.data.streams import Batch, Warn, log_warning, refuse_unreadable, stream_inputs
from adame.data.tables.columns import Columns
from adame.data.tables.schema import Schema
from adame.errors import InputError
from adame.evaluation.coverage import cover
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
    classes: NDArray[Any]
    """(n,) indices into `class_names`, or a regression's values."""
    probabilities: Floats
    """(n, classes)"""
    gate: Floats
    """(n, gates), with no column if the model has no gate."""
    ids: list[str] | None = None
    """The cells of the column that `data.id` named, if the input has it."""
    covered: NDArray[Any] | None = None
    """With a coverage, (n, classes) the classes in each set, or (n, 2) each interval's ends."""


class Model:
    """Each method takes `inputs` in any form that `adame.data.streams.stream_inputs` reads.

    A model that is told the domain takes it from `sample_domain`, one name or one for each input,
    or else from the inputs' own column. A missing or new one falls back on the gate.
    """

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
        self.coverage: float | None = None
        """If set, `predict_frame` and `stream` add sets or intervals."""
        self._batch = min(BATCH.get(one.type, BATCH["table"]) for one in self.schema.columns)
        self._batch = self._batch if batch is None else batch
        self._workspace = Workspace(device=device)
        self._strangers: set[str] = set()

    def __repr__(self) -> str:
        what = f"{len(self.class_names)} classes" if self.class_names else "regression"
        row, kind = self.manifest["provenance"]["row"], self.schema.kind
        return f"<Model {row}: {kind} inputs, {what}, in {self.folder}>"

    def predict(
        self, inputs: object, typed: bool = False, sample_domain: ArrayLike | None = None
    ) -> NDArray[Any]:
        """(n,) values, or class names: text, or with `typed` the numbers or booleans they spell."""
        return self._named(self._all(inputs, sample_domain).classes, typed)

    def predict_proba(self, inputs: object, sample_domain: ArrayLike | None = None) -> Floats:
        """(n, classes), in the order of `class_names`."""
        return self._all(inputs, sample_domain).probabilities

    def predict_gate(self, inputs: object, sample_domain: ArrayLike | None = None) -> Floats:
        """(n, gates), in the order of `gate_names`."""
        return self._all(inputs, sample_domain).gate

    def predict_frame(self, inputs: object, sample_domain: ArrayLike | None = None) -> pd.DataFrame:
        """All three in one pass. The index is a data frame's own, or else each input's name."""
        frame = self.as_frame(self._all(inputs, sample_domain))
        if isinstance(inputs, pd.DataFrame) and not inputs.index.equals(pd.RangeIndex(len(frame))):
            frame.index = inputs.index
        return frame

    def as_frame(self, predicted: Predicted) -> pd.DataFrame:
        """Under `columns`, after any id column, and before any `set`, or `low` and `high`."""
        numbers = np.hstack([predicted.probabilities, predicted.gate])
        frame = pd.DataFrame(numbers, pd.Index(predicted.names, name="input"), self.columns[1:])
        frame.insert(0, self.columns[0], self._named(predicted.classes, False))
        if predicted.ids:
            frame.insert(0, self.schema.id, predicted.ids, allow_duplicates=True)
        if predicted.covered is not None and self.class_names:
            sets = (list(compress(self.class_names, own)) for own in predicted.covered)
            frame["set"] = [json.dumps(own, ensure_ascii=False) for own in sets]
        elif predicted.covered is not None:
            frame[["low", "high"]] = predicted.covered
        return frame

    def stream(self, inputs: object, sample_domain: ArrayLike | None = None) -> Iterator[Predicted]:
        """The answers batch by batch, for inputs that do not fit in memory."""
        if sample_domain is not None and not self.ensemble.told:
            how = (
                "without domain_known"
                if len(self.manifest["sources"]["names"]) > 1
                else "on one domain"
            )
            raise InputError(f"This model takes no domain: it was fitted {how}. Leave it out.")
        given, done = np.asarray(sample_domain, object).ravel(), 0
        calibration, warn_once = self.manifest.get("calibration", {}), cache(self.warn)

        def answer(scores: BatchScores, batch: Batch) -> Predicted:
            rows, domains = np.arange(len(batch.names)), None
            if self.ensemble.told:
                own = given if len(given) == 1 else given[done : done + len(rows)]
                domains = self._gates(batch, None if sample_domain is None else own)
            if self.exits:
                logits, gate = cascade(self.ensemble, self.exits, scores, rows)
            else:
                scores.ask(self.ensemble, self.ensemble.gated(scores.of, domains)[1])
                logits, gate = self.ensemble.run(scores.of, domains)
            answers, covered = self.ensemble.rule.answer(logits, gate), None
            if self.coverage is not None:
                covered = cover(calibration, self.coverage, answers, domains, warn_once)
            numbers = answers.probabilities, gate[:, : len(self.gate_names)]
            ids = batch.carried.get(self.schema.id or "")
            return Predicted(batch.names, answers.predicted, *numbers, ids, covered)

        for part in self._each(inputs, answer):
            done += len(part.names)
            yield part
        if len(given) not in (1, done):
            raise InputError(f"sample_domain has {len(given)} values for {done} inputs.")

    def mixture(self, inputs: object) -> "Mixture":
        """Which mixture of the sources the inputs are, and the error to expect on them."""
        from adame.exported.mixture import MixtureEstimator

        with self._reading():
            estimator = MixtureEstimator(self.folder, self.manifest)
        return estimator.estimate(self._each(inputs, lambda scores, _: estimator.read(scores)))

    def _gates(self, batch: Batch, given: NDArray[Any] | None) -> Ints:
        """(n,) the gate of each input's domain, or -1."""
        columns = [batch.carried.get(name, [""] * len(batch.names)) for name in self.schema.domain]
        cells = [" / ".join(own) for own in zip(*columns, strict=True)] if given is None else given
        if len(cells) not in (1, len(batch.names)):
            raise InputError("sample_domain has too few values. Give one, or one for each input.")
        exact, names = self.manifest["sources"]["gates"], list(map(str, cells))
        folded = {_folded(name): gate for name, gate in exact.items()}
        gates = {name: exact.get(name, folded.get(_folded(name), -1)) for name in set(names)}
        if strangers := {name for name, gate in gates.items() if gate < 0} - self._strangers:
            self._strangers |= strangers
            new = listing(repr(name) if name else "none given" for name in sorted(strangers))
            self.warn(f"The gate stands in for domains that are missing, or have no expert: {new}.")
        return np.broadcast_to([gates[name] for name in names], len(batch.names))

    def _each(self, inputs: object, work: Callable[[BatchScores, Batch], T]) -> Iterator[T]:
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
        none = Predicted([], np.empty(0, int), np.empty((0, classes)), np.empty((0, gates)))
        parts = [none, *self.stream(inputs, sample_domain)]
        covered = [part.covered for part in parts if part.covered is not None]
        return Predicted(
            [name for part in parts for name in part.names],
            np.concatenate([part.classes for part in parts]),
            np.concatenate([part.probabilities for part in parts]),
            np.concatenate([part.gate for part in parts]),
            [one for part in parts for one in part.ids or ()] or None,
            np.concatenate(covered) if covered else None,
        )

    def _named(self, predicted: NDArray[Any], typed: bool) -> NDArray[Any]:
        """`007` and `7` may be two classes, so a name with leading zeros keeps all as text."""
        names: Any = self.class_names
        if typed or self.typed:
            with suppress(ValueError):
                values = [json.loads(name.lower()) for name in names]
                if {*map(type, values)} in ({bool}, {int}, {float}, {int, float}):
                    names = values
        return np.array(names)[predicted] if names else predicted


def _folded(domain: str) -> tuple[str, ...]:
    """Column by column: one gap makes pandas write a whole column of years as `2024.0`."""
    return tuple(map(fold, domain.split(" / ")))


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
    coverage: float | None = None,
    trust_code: bool = False,
) -> Model:
    """Open a folder that `adame export` wrote. No file is fetched.

    No code in it is run without `trust_code`, and a model that needs some is refused.
    With `fast`, an input whose class is clear skips the rest of the ensemble, and its
    probabilities are those of the part that ran. `device` is `auto`, `cpu`, `cuda` or `cuda:N`.
    `typed` is as for `Model.predict`. `decimal` is the inputs' decimal mark, if not training's.
    `coverage` adds sets or intervals that hold the truth at that rate in every source domain.
    Raises `InputError` if the folder is damaged or comes from a newer release.
    """
    if fast and coverage is not None:
        raise InputError("A coverage is promised for the whole ensemble only. Leave out fast.")
    model = Model(Path(folder).expanduser(), fast, device, batch, trust_code)
    model.typed, model.coverage = typed, coverage
    if mark := Columns(decimal=decimal).decimal:
        model.schema = replace(model.schema, decimal=mark, thousands=True)
    return model
