"""AdaME: a gated ensemble that minimises the loss of the worst domain."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from adame.estimator import AdaMEClassifier
    from adame.model import load
    from adame.scoring import worst_domain_score, worst_domain_scorer
    from adame.weighing import weigh_scores

__all__ = ["AdaMEClassifier", "load", "weigh_scores", "worst_domain_score", "worst_domain_scorer"]

# Imported on first use: every command imports this package, and few need scikit-learn or torch.
_MODULES = {
    "AdaMEClassifier": "estimator",
    "load": "model",
    "weigh_scores": "weighing",
    "worst_domain_score": "scoring",
    "worst_domain_scorer": "scoring",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
