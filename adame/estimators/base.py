"""What the classifier and the regressor share: all but their arguments and their answers."""

import os
import warnings
from copy import copy
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.utils import check_consistent_length, get_tags
from sklearn.utils.validation import check_is_fitted

from adame.core.arrays import Floats, Ints
from adame.data.inputs import Inputs, make_texts
from adame.data.splits.grouping import group_copies, mark_group_column
from adame.data.splits.partition import SMALL
from adame.errors import InputError
from adame.estimators import fitting, reading, reporting, sampling, saving, seen
from adame.learners.base import Workspace
from adame.learners.plugins.scikit_model import AsGiven
from adame.learners.sharing import for_one_batch
from adame.methods.members import Member
from adame.methods.params import ObjectiveParams
from adame.methods.scoring import BatchScores
from adame.model.names import domain_names
from adame.model.predictor import Predicted, Predictor

_BY_DOMAIN = {"sample_domain": True}
_warn = partial(warnings.warn, stacklevel=5)


class AdaME(BaseEstimator):  # type: ignore[misc]
    # Requested by default: a search that dropped them in silence would fit a different model.
    __metadata_request__fit: ClassVar = _BY_DOMAIN | dict.fromkeys(
        ("groups", "sample_time", "sample_weight"), True
    )
    __metadata_request__predict = __metadata_request__predict_proba = _BY_DOMAIN
    __metadata_request__score = _BY_DOMAIN

    predictor_: Predictor
    _typed: bool
    _typed_gate: bool
    """Whether the members, and Q, read typed columns. The caller's own get `X` as given."""

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_domain: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        sample_time: ArrayLike | None = None,
        **fit_params: Any,
    ) -> Self:
        """Fit to `X` and `y`. Examples with the same value of `groups` stay in one fold.

        Without `sample_domain` all examples are one domain, and the ensemble has no gate to learn.
        With `sample_time`, each example's date or a number such as its year, the folds are blocks
        of time, and the held-out figures are those of the last block.

        As with scikit-learn's stacks, `fit_params` takes `sample_weight`. A weight of 2 doubles a
        example's loss, which is not the same as repeating it: its copies could lie in two folds.
        """
        clock, weights = fitting.started(self), fit_params.pop("sample_weight", None)
        for name in fit_params:
            raise TypeError(f"fit() got an unexpected keyword argument {name!r}")
        labels = reading.checked_labels(self, y)
        X = reading.checked(self, X, reset=True)
        check_consistent_length(X, labels)
        members = self._given_members() or (self._sparse_members() if issparse(X) else None)
        table = reading.read_training(X, as_given=members is not None)
        table = mark_group_column(table) if table and groups is None else table
        self._typed, self._group_position = members is None, seen.group_position(table)
        self._altered = reading.altered(X, table) if members else []
        read: Any = table if self._typed else AsGiven(X)
        labels = self._fit_labels(labels)
        classes = getattr(self, "classes_", np.empty(0))
        examples, names = reading.read_examples(
            read, labels, classes, sample_domain, groups, weights
        )
        examples = reading.with_times(examples, sample_time)
        group_names = seen.group_names(X, groups, self._group_position)
        if clock.limit:
            sample = sampling.FitInput(examples, X, table, group_names)
            examples, X, table, group_names = sample.within(clock, self.min_domain_rows)
        as_given: Any = AsGiven(X)
        examples = group_copies(examples, seen.comparable(X, table), sampling.for_copies(clock))
        if self._typed:
            examples = reading.with_useful_columns(examples, read)
            table = examples.inputs
        rows = seen.comparable(X, table)
        found = reading.inspected(examples, rows)
        self._seen = seen.SeenRows.of(examples, rows, group_names)

        trainer = fitting.trainer_of(self, examples, self._objective_params())
        self.schema_ = reading.schema_to_keep(table, trainer.partition)
        self._typical = saving.typical_values(table, table.schema) if table and table.schema else {}
        gates = trainer.partition.domain_names
        self.domains_ = names[np.isin(examples.domain_names, gates)]
        if len(gates) > len(self.domains_):
            self.domains_ = np.array([*self.domains_, SMALL], object)
        params = fitting.params_of(self, members, self.domains_.tolist())
        for_q = [self.domain_classifier]
        if self.domain_classifier is None:
            for_q = self._for_q(list((members or {}).values()))
        fitted = fitting.fit(trainer, params, clock, for_q, as_given)

        self._typed_gate = not for_q
        titles = reading.titles_of(self.schema_, getattr(self, "feature_names_in_", ()))
        self.predictor_ = saving.predictor_of(fitted, self.schema_, classes, names)
        self.summary_ = saving.summary_of(fitted, examples, table, titles)
        self.ensemble_, last = self.predictor_.ensemble, fitted.last_round
        self.members_, self.alpha_ = list(self.ensemble_.members), self.ensemble_.alpha
        self.objective_, self.losses_, self.mixture_ = last.objective, last.losses, last.mixture
        self.domain_errors_, self.cut_short_ = np.array(self.summary_.errors, float), clock.cut
        self._by_time = trainer.partition.by_time
        self._reporter = reporting.Reporter.of(
            fitted.context, examples, found, self.get_params(deep=False), (y, sample_domain)
        )
        return self

    def predict_gate(self, X: Any, sample_domain: ArrayLike | None = None) -> Floats:
        """The gate's weights (n, p), in the order of `domains_`. This needs no domain."""
        check_is_fitted(self, "alpha_")
        guessing = copy(self)
        domains = replace(self.predictor_.domains, required=False)
        guessing.predictor_ = replace(self.predictor_, domains=domains)
        return guessing._predict(X, sample_domain).gate

    def report(
        self,
        X: Any,
        y: ArrayLike,
        sample_domain: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        name: str | None = None,
        sample_time: ArrayLike | None = None,
    ) -> reporting.Report:
        """The page of a project's report, titled `name`, from examples that `fit` has not seen.

        With `sample_time`, it shows each domain's error by period.
        """
        check_is_fitted(self, "alpha_")
        if sample_domain is None and len(self.predictor_.domains.gates) > 1:
            raise InputError("The report is by domain. Give sample_domain, as in fit.")
        X, labels = reading.checked(self, X, reset=False), reading.checked_labels(copy(self), y)
        check_consistent_length(X, labels)
        classes = getattr(self, "classes_", np.empty(0))
        labels = self._encoded(labels)
        typed = self._typed and self.schema_
        table = reading.read_inputs(X, typed) if typed else reading.read_training(X, as_given=True)
        group_names = seen.group_names(X, groups, self._group_position)
        examples, names = reading.read_examples(
            table or make_texts([""] * len(labels)),
            labels,
            classes,
            sample_domain,
            group_names if groups is None else groups,
            sample_weight,
        )
        rows = seen.comparable(X, table)
        examples, copied = group_copies(examples, rows), self._seen.may_be_in(rows, group_names)
        examples = reading.with_times(examples, sample_time)
        if self._by_time and sample_time is None:
            examples = replace(examples, shifted_splits=("test",))
        clusters = tuple(self.predictor_.domains.match(domain_names(names)).tolist())
        is_frame = isinstance(X, pd.DataFrame)
        given = examples.inputs.kind == "table" and (
            pd.DataFrame(X),
            lambda frame: self._scores(frame if is_frame else frame.to_numpy()).of,
        )
        score = self._scores(X).of
        return self._reporter.report(examples, clusters, copied, score, given or None, name)

    def save(self, folder: str | os.PathLike[str], onnx: bool = False) -> None:
        """Write the folder that `adame export` writes, with `model.onnx` if asked."""
        check_is_fitted(self, "alpha_")
        if self.schema_ is None:
            raise InputError(
                "Only a model that was fitted on a table can be saved as a folder. "
                "Fit it on a data frame or a dense array, or pickle it."
            )
        parsed = any(column.type not in ("number", "cased") for column in self.schema_.columns)
        if (parsed or self.schema_.header) and self._typed and not self._typed_gate:
            raise InputError(
                "domain_classifier reads X as it was given, and a saved model would hand it parsed "
                "columns. Fit without it, or pickle the model."
            )
        if self._altered:
            warnings.warn(
                f"The folder may answer otherwise: it hands your members {self._altered} as "
                "trimmed text, with 'NA' as a gap. Fit on such cells, or pickle the model.",
                stacklevel=2,
            )
        saving.save(Path(folder), self.predictor_, self.summary_, self._typical if onnx else None)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        given = [get_tags(estimator) for estimator in self._given_members().values()]
        tags.input_tags.allow_nan = all(member.input_tags.allow_nan for member in given)
        tags.input_tags.sparse = all(member.input_tags.sparse for member in given)
        return tags

    def _html_repr(self) -> str:
        """scikit-learn's `_repr_html_` and `_repr_mimebundle_` both show this."""
        diagram, fitted = str(super()._html_repr()), hasattr(self, "_reporter")
        return self._reporter.in_brief().html + diagram if fitted else diagram

    def _keep(self, arguments: dict[str, Any]) -> None:
        for name, value in arguments.items():
            if value is not self:
                setattr(self, name, value)

    def _given_members(self) -> dict[str, Any]:
        kind = "classifier" if hasattr(self, "predict_proba") else "regressor"
        return {} if self.members is None else fitting.named(self.members, kind)

    def _objective_params(self) -> ObjectiveParams:
        raise NotImplementedError

    def _fit_labels(self, y: NDArray[Any]) -> NDArray[Any]:
        """Learn what the labels may be, and encode them."""
        return self._encoded(y)

    def _encoded(self, y: NDArray[Any]) -> NDArray[Any]:
        """(n,) the labels as `Examples` holds them."""
        raise NotImplementedError

    def _sparse_members(self) -> dict[str, Any]:
        """The default pool reads a table's columns, and a sparse matrix has too many to be one."""
        raise NotImplementedError

    def _for_q(self, members: list[Any]) -> list[Any]:
        """The estimators of which the best is Q. With none, Q reads the typed columns."""
        raise NotImplementedError

    def _predict(
        self, X: Any, sample_domain: ArrayLike | None, coverage: float | None = None
    ) -> Predicted:
        check_is_fitted(self, "alpha_")
        scores = self._scores(reading.checked(self, X, reset=False))
        domains = None if sample_domain is None else domain_names(sample_domain)
        return self.predictor_.predict(scores, domains, coverage, _warn)

    def _predict_to_score(self, X: Any, sample_domain: ArrayLike | None) -> Any:
        """A search passes the domains to `score` whether or not the model takes them."""
        check_is_fitted(self, "alpha_")
        return self.predict(X, sample_domain if self.ensemble_.domain_known else None)

    def _scores(self, X: Any) -> BatchScores:
        """What gives any member's scores on `X`."""
        given: Any = AsGiven(X)
        workspace, gate = for_one_batch(Workspace()), self.ensemble_.gate
        if not (self._typed and self.schema_):
            return BatchScores(given, workspace)
        parsed = reading.read_inputs(X, self.schema_)
        if gate and not self._typed_gate:
            return _GateApart(parsed, workspace, gate.member, BatchScores(given, workspace))
        return BatchScores(parsed, workspace)


class _GateApart(BatchScores):
    """The members read parsed columns, while the caller's `domain_classifier` reads `X` itself."""

    def __init__(
        self, inputs: Inputs, workspace: Workspace, gate: Member, gate_scores: BatchScores
    ) -> None:
        super().__init__(inputs, workspace)
        self._gate, self._gate_scores = gate, gate_scores

    def of(self, member: Member, rows: Ints | None = None, folds: int | None = None) -> Floats:
        scores = self._gate_scores.of if member.name == self._gate.name else super().of
        return scores(member, rows, folds)
