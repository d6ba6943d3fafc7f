"""AdaME as a scikit-learn regressor."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import RegressorMixin
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MaxAbsScaler
from sklearn.utils import check_array

from adame.core.arrays import Floats
from adame.estimators.arguments import SPLIT, TABULAR, Bounds
from adame.estimators.base import AdaME
from adame.methods.params import ObjectiveParams


class AdaMERegressor(RegressorMixin, AdaME):  # type: ignore[misc]
    """A gated ensemble of regressors that minimises the loss of the worst domain.

    `loss` is "squared" or "absolute". The other parameters and the attributes are those of
    `AdaMEClassifier`, with regressors as `members` and the RMSE in `domain_errors_`.
    """

    def __init__(
        self,
        members: Sequence[Any] | None = None,
        *,
        domain_classifier: Any = None,
        loss: str = "squared",
        domain_known: bool = False,
        time_limit: float | None = None,
        folds: int = SPLIT.folds,
        floor: float = TABULAR.boost.floor,
        bounds: Bounds | None = None,
        baseline: str = TABULAR.boost.baseline,
        penalty: float = TABULAR.boost.beta2,
        rounds: int = TABULAR.boost.rounds,
        min_domain_rows: int = SPLIT.min_domain_rows,
        learning_curve: bool = False,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self._keep(locals())

    def predict(self, X: Any, sample_domain: ArrayLike | None = None) -> Floats:
        return self._predict(X, sample_domain).classes

    def predict_interval(
        self, X: Any, coverage: float = 0.9, sample_domain: ArrayLike | None = None
    ) -> Floats:
        """(n, 2) the ends of intervals that hold the truth at this rate in every source domain."""
        return np.asarray(self._predict(X, sample_domain, coverage).covered)

    def score(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        sample_domain: ArrayLike | None = None,
    ) -> float:
        """R² over all examples. Only a model with `domain_known` uses `sample_domain`."""
        predicted = self._predict_to_score(X, sample_domain)
        return float(r2_score(y, predicted, sample_weight=sample_weight))

    def _encoded(self, y: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(
            check_array(y, dtype=np.float64, ensure_2d=False, ensure_min_samples=2, input_name="y")
        )

    def _sparse_members(self) -> dict[str, Any]:
        linear = make_pipeline(MaxAbsScaler(), Ridge())
        return {"linear": linear, "forest": RandomForestRegressor(50, min_samples_leaf=2)}

    def _for_q(self, members: list[Any]) -> list[Any]:
        """A forest in the first member's place, behind any steps that prepare `X` for it."""
        if not members:
            return []
        steps = members[0].steps[:-1] if isinstance(members[0], Pipeline) else []
        return [Pipeline([*steps, ("(forest)", RandomForestClassifier(50, min_samples_leaf=5))])]

    def _objective_params(self) -> ObjectiveParams:
        return ObjectiveParams(loss=self.loss, domain_known=bool(self.domain_known))
