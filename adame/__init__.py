"""AdaME: a gated ensemble that minimises the loss of the worst domain."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from adame.estimators.classifier import AdaMEClassifier
    from adame.estimators.regressor import AdaMERegressor
    from adame.estimators.scoring import worst_domain_score, worst_domain_scorer
    from adame.estimators.weighing import weigh_scores
    from adame.experiment.assessment.assessing import assess
    from adame.model.loading import load

# ONNX Runtime reads this as it is imported, which PyTorch or a plugin may do before we would.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__all__ = [
    "AdaMEClassifier",
    "AdaMERegressor",
    "assess",
    "load",
    "weigh_scores",
    "worst_domain_score",
    "worst_domain_scorer",
]

# Imported on first use: every command imports this package, and few need scikit-learn or torch.
_MODULES = {
    "AdaMEClassifier": "estimators.classifier",
    "AdaMERegressor": "estimators.regressor",
    "assess": "experiment.assessment.assessing",
    "load": "model.loading",
    "weigh_scores": "estimators.weighing",
    "worst_domain_score": "estimators.scoring",
    "worst_domain_scorer": "estimators.scoring",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
