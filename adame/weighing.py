"""The name that programs and pickles of release 0.1 know `adame.estimators.weighing` by."""

from adame.estimators.weighing import Weighing, weigh_scores

__all__ = ["Weighing", "weigh_scores"]
