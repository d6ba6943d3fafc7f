"""The learners that `params.yaml` may name."""

from typing import TypeAlias

from adame.learners.frozen.learner import Frozen
from adame.learners.kernels.learners import Hog, Patches
from adame.learners.neural.networks import Attention, Cnn, Encoder, Timm
from adame.learners.plugins.custom import Custom
from adame.learners.plugins.module import Torch
from adame.learners.plugins.scikit import Sklearn
from adame.learners.tabular.boosting import BoostedTrees
from adame.learners.tabular.forest import ExtraTrees, Forest
from adame.learners.tabular.linear import Linear
from adame.learners.tabular.mlp import Mlp
from adame.learners.tfidf import Tfidf
from adame.learners.trunk.learner import Trunk

AnyLearner: TypeAlias = (
    Cnn
    | Timm
    | Attention
    | Encoder
    | Frozen
    | Trunk
    | Hog
    | Patches
    | Tfidf
    | Linear
    | BoostedTrees
    | Forest
    | Sklearn
    | ExtraTrees
    | Mlp
    | Torch
    | Custom
)
