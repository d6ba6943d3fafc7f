"""What the classifier and the regressor share: all but their arguments and their answers."""

import os
import warnings
from copy import copy
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import _safe_indexing, check_consistent_length, get_tags
from sklearn.utils.validation import check_is_fitted

from adame.arrays import Floats, Ints
from adame.core.answers.decision import Answers
from adame.data.inputs import make_texts
from adame.data.splits.clustering import SMALL
from adame.errors import InputError
from adame.estimators import fitting, reading, reporting, saving
from adame.estimators.members import for_sparse, named
from adame.estimators.metadata import known_domains
from adame.evaluation.coverage import cover
from adame.learners.base import Workspace
from adame.learners.outside.scikit_model import AsGiven
from adame.learners.sharing import for_one_batch
from adame.methods.ensemble import Score
from adame.methods.members import Member
from adame.methods.params import AimParams
from adame.methods.scoring import BatchScores

_BY_DOMAIN = {"sample_domain": True}


class AdaME(BaseEstimator):  # type: ignore[misc]
    # Requested by default: a search that dropped them in silence would fit a different model.
    __metadata_request__fit: ClassVar = {**_BY_DOMAIN, "groups": True, "sample_weight": True}
    __metadata_request__predict = __metadata_request__predict_proba = _BY_DOMAIN

    _typed: bool
    _typed_gate: bool
    """Whether the members, and Q, read typed columns. The caller's own get `X` as given."""

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_domain: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        **fit_params: Any,
    ) -> Self:
        """Fit to `X` and `y`. Rows with the same value of `groups` stay in one fold.

        Without `sample_domain` all rows are one domain, and the ensemble has no gate to learn.
        As with scikit-learn's stacks, `fit_params` takes `sample_weight`. A weight of 2 doubles a
        row's loss, which is not the same as repeating it: its copies could lie in two folds.
        """
        clock, weights = fitting.started(self), fit_params.pop("sample_weight", None)
        for name in fit_params:
            raise TypeError(f"fit() got an unexpected keyword argument {name!r}")
        labels = reading.checked_labels(self, y)
        X = reading.checked(self, X, reset=True)
        check_consistent_length(X, labels)
        own = self._own() or (for_sparse(is_classifier(self)) if issparse(X) else None)
        table = reading.read_training(X, as_given=own is not None)
        self.schema_, self._typed = None if table is None else table.schema, own is None
        if table is not None:  # `save` checks model.onnx on these
            self._sample = _safe_indexing(X, np.arange(0, len(labels), 1 + len(labels) // 100))
        self._altered = reading.altered(X, table) if own else []
        as_given: Any = AsGiven(X)
        inputs: Any = table if self._typed else as_given
        if is_classifier(self):
            self.classes_, labels = reading.classes_of(labels)
        classes = getattr(self, "classes_", np.empty(0))
        examples, names = reading.read_examples(
            inputs, labels, classes, sample_domain, groups, weights
        )
        found = reading.inspected(examples, table, X)

        trainer = fitting.trainer_of(self, examples, self._aim())
        gates, clusters = trainer.partition.domain_names, trainer.partition.clusters
        self._gates = dict(zip(pd.Index(names), clusters, strict=True))
        self._known = trainer.aim_params.domain_known
        self.domains_ = names[np.isin(examples.domain_names, gates)]
        if len(gates) > len(self.domains_):
            self.domains_ = np.array([*self.domains_, SMALL], object)
        params = fitting.params_of(self, own, self.domains_.tolist())
        for_q = fitting.for_q(self, own)
        fitted = fitting.fit(trainer, params, clock, for_q, as_given)

        self._typed_gate = not for_q
        self.summary_ = saving.Summary.of(fitted, as_given if for_q else inputs)
        self.ensemble_, last = fitted.ensemble.unscored(), fitted.last_round
        self.members_, self.alpha_ = list(self.ensemble_.members), self.ensemble_.alpha
        self.objective_, self.losses_, self.mixture_ = last.objective, last.losses, last.mixture
        errors = [one.error for one in self.summary_.held_out.domains.values()]
        self.domain_errors_, self.cut_short_ = np.array(errors), clock.cut
        self._comparison = reporting.Comparison.of(
            fitted.context, examples, found, self.get_params(deep=False), (y, sample_domain)
        )
        return self

    def predict_gate(self, X: Any, sample_domain: ArrayLike | None = None) -> Floats:
        """The gate's weights (n, p), in the order of `domains_`."""
        return self._answer(X, sample_domain)[0].gate

    def report(
        self,
        X: Any,
        y: ArrayLike,
        sample_domain: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        name: str | None = None,
    ) -> reporting.Report:
        """The page of a project's report, titled `name`, from rows that `fit` has not seen."""
        check_is_fitted(self, "alpha_")
        if sample_domain is None and len(self._gates) > 1:
            raise InputError("The report is by domain. Give sample_domain, as in fit.")
        X, labels = reading.checked(self, X, reset=False), reading.checked_labels(copy(self), y)
        check_consistent_length(X, labels)
        classes = getattr(self, "classes_", np.empty(0))
        labels = reading.known_classes(labels, classes) if len(classes) else labels
        table = reading.read_training(X, as_given=True) or make_texts([""] * len(labels))
        table = reading.read_inputs(X, self.schema_) if self._typed and self.schema_ else table
        examples, names = reading.read_examples(
            table, labels, classes, sample_domain, groups, sample_weight
        )
        clusters = tuple(self._gates.get(one, -1) for one in pd.Index(names))
        is_frame = isinstance(X, pd.DataFrame)
        given = table.kind == "table" and (
            pd.DataFrame(X),
            lambda frame: self._score(frame if is_frame else frame.to_numpy())[0],
        )
        return self._comparison.report(examples, clusters, self._score(X)[0], given or None, name)

    def save(self, folder: str | os.PathLike[str], onnx: bool = False) -> None:
        """Write the folder that `adame export` writes, with `model.onnx` if asked."""
        check_is_fitted(self, "alpha_")
        if self.schema_ is None:
            raise InputError(
                "Only a model that was fitted on a table can be saved as a folder. "
                "Fit it on a data frame or a dense array, or pickle it."
            )
        parsed = any(one.type not in ("number", "cased") for one in self.schema_.columns)
        if parsed and self._typed and not self._typed_gate:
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
        titles = [str(name) for name in getattr(self, "feature_names_in_", ())]
        gates = {str(name): gate for name, gate in self._gates.items()}
        saving.save(self.ensemble_, self.schema_, self.summary_, titles, gates, Path(folder))
        if onnx:
            from adame.exported.onnx.writing import write_onnx

            write_onnx(Path(folder).expanduser(), reading.read_inputs(self._sample, self.schema_))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        given = [get_tags(one) for one in self._own().values()]
        tags.input_tags.allow_nan = all(member.input_tags.allow_nan for member in given)
        tags.input_tags.sparse = all(member.input_tags.sparse for member in given)
        return tags

    def _html_repr(self) -> str:
        """scikit-learn's `_repr_html_` and `_repr_mimebundle_` both show this."""
        diagram, fitted = str(super()._html_repr()), hasattr(self, "_comparison")
        return self._comparison.in_brief().html + diagram if fitted else diagram

    def _keep(self, arguments: dict[str, Any]) -> None:
        for name, one in arguments.items():
            if one is not self:
                setattr(self, name, one)

    def _own(self) -> dict[str, Any]:
        kind = "classifier" if hasattr(self, "predict_proba") else "regressor"
        return {} if self.members is None else named(self.members, kind)

    def _aim(self) -> AimParams:
        raise NotImplementedError

    def _answer(self, X: Any, sample_domain: ArrayLike | None) -> tuple[Answers, Ints | None]:
        check_is_fitted(self, "alpha_")
        (score, typed), domains = self._score(reading.checked(self, X, reset=False)), None
        if sample_domain is not None:
            if not self._known:
                raise InputError(
                    "To give sample_domain when predicting, fit with domain_known=True."
                )
            domains = known_domains(sample_domain, self._gates, len(typed.inputs))
        typed.ask(self.ensemble_, self.ensemble_.gated(score, domains)[1])
        return self.ensemble_.answer(score, domains), domains

    def _score(self, X: Any) -> tuple[Score, BatchScores]:
        """What gives any member's scores on `X`, and where it keeps those of members."""
        inputs: Any = AsGiven(X)
        given = typed = BatchScores(inputs, workspace := for_one_batch(Workspace()))
        if self._typed and self.schema_:
            typed = BatchScores(reading.read_inputs(X, self.schema_), workspace)
        gate = self.ensemble_.gate

        def score(member: Member) -> Floats:
            is_own = gate and member.name == gate.member.name and not self._typed_gate
            return (given if is_own else typed).of(member)

        return score, typed

    def _cover(self, X: Any, coverage: float, sample_domain: ArrayLike | None) -> NDArray[Any]:
        answers, domains = self._answer(X, sample_domain)
        return cover(self.summary_.calibration, coverage, answers, domains)
