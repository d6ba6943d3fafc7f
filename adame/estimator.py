"""The name that programs and pickles of release 0.1 know `adame.estimators.classifier` by."""

from adame.estimators.classifier import AdaMEClassifier

__all__ = ["AdaMEClassifier"]
