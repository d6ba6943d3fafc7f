"""The name that programs and pickles of release 0.1 know `adame.exported.model` by."""

from adame.exported.model import Model, Predicted, load

__all__ = ["Model", "Predicted", "load"]
