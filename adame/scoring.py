"""The name that programs and pickles of release 0.1 know `adame.estimators.scoring` by."""

from adame.estimators.scoring import worst_domain_score, worst_domain_scorer

__all__ = ["worst_domain_score", "worst_domain_scorer"]
