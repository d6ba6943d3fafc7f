"""The default fit of a table: what the recipe `tabular` says, and the estimators use."""

from adame.learners.registry import AnyLearner
from adame.learners.tabular.linear import Linear
from adame.learners.tabular.mlp import Mlp
from adame.learners.tabular.trees import BoostedTrees, ExtraTrees
from adame.methods.params import (
    BaselineParams,
    BoostParams,
    DistillParams,
    FinetuneParams,
    FitParams,
    QParams,
    WeakLearnerParams,
)

FIT_ROWS = 30_000
_FAMILIES: dict[str, AnyLearner] = {
    "trees": BoostedTrees(),
    "linear": Linear(loosen=True),
    "mlp": Mlp(),
    "extra-trees": ExtraTrees(),
}
TABULAR = FitParams(
    FinetuneParams(_FAMILIES, told=("trees", "mlp", "extra-trees")),
    QParams(Mlp()),
    DistillParams(train=False),
    BoostParams(
        rounds=3,
        beta1=0,
        shrink=2000,
        tilt_gate=True,
        learning_curve=True,
        weak_learner=WeakLearnerParams(calls=0),
    ),
    BaselineParams(cross_fit=True, student_copies=2),
)
