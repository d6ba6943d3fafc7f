"""The default fit of a table: what the recipe `tabular` says, and the estimators use."""

from adame.learners.tabular.linear import Linear
from adame.learners.tabular.trees import BoostedTrees, Forest
from adame.methods.params import (
    BoostParams,
    DistillParams,
    FinetuneParams,
    FitParams,
    QParams,
    WeakLearnerParams,
)

TABULAR = FitParams(
    FinetuneParams({"linear": Linear(), "trees": BoostedTrees(), "forest": Forest()}),
    QParams(BoostedTrees()),
    DistillParams(train=False),
    BoostParams(rounds=3, beta1=0, weak_learner=WeakLearnerParams(calls=0)),
)
