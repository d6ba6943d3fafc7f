"""The mathematics, on arrays of scores: NumPy and SciPy only."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from adame.core.mixtures import Mixtures
    from adame.core.solver import Solution, solve_weights

__all__ = ["Mixtures", "Solution", "solve_weights"]

# Imported on first use: every command reads params, and must not wait for SciPy.
_MODULES = {"Mixtures": "mixtures", "Solution": "solver", "solve_weights": "solver"}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
