"""The arguments that Python callers give: their defaults, their ranges, and names as integers.

A default comes from the recipe `tabular`, and a range from the params field that the argument sets.
"""

import operator
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import fields
from importlib.resources import files
from numbers import Integral, Real
from typing import Any, Literal, TypeAlias, get_args, get_origin

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from ruamel.yaml import YAML

from adame.core.arrays import Ints
from adame.core.mixtures import Mixtures
from adame.data.splits.splitting import SplitParams
from adame.errors import InputError
from adame.learners.registry import AnyLearner
from adame.methods.clock import Clock
from adame.methods.params import (
    BaselineParams,
    BoostParams,
    DistillParams,
    FinetuneParams,
    FitParams,
    ObjectiveParams,
    QParams,
    WeakLearnerParams,
)

_FIELDS: dict[str, tuple[Any, str]] = {
    "objective": (ObjectiveParams, "kind"),
    "loss": (ObjectiveParams, "loss"),
    "time_limit": (Clock, "limit"),
    "folds": (SplitParams, "folds"),
    "min_domain_rows": (SplitParams, "min_domain_rows"),
    "gamma": (DistillParams, "gamma"),
    "tau": (DistillParams, "tau"),
    "rounds": (BoostParams, "rounds"),
    "floor": (BoostParams, "floor"),
    "baseline": (BoostParams, "baseline"),
    "penalty": (BoostParams, "beta2"),
}
_LIMITS = {"ge": "at least", "gt": "above", "le": "at most", "lt": "below"}
Bounds: TypeAlias = Mapping[Any, tuple[float, float]]


def _read_recipe() -> tuple[SplitParams, FitParams]:
    """The recipe is ours, so it needs none of the checks that a user's params file gets."""
    recipe = YAML(typ="safe").load((files("adame.recipes") / "tabular.yaml").read_bytes())
    kinds = {getattr(learner, "kind", None): learner for learner in get_args(AnyLearner)}
    finetune, q, boost = recipe["finetune"], recipe["train_q"]["learner"], recipe["boost"]
    families = {name: kinds[keys["kind"]](**keys) for name, keys in finetune["families"].items()}
    return SplitParams(**recipe["split"]), FitParams(
        FinetuneParams(**finetune | {"families": families, "told": tuple(finetune["told"])}),
        QParams(kinds[q["kind"]](**q)),
        DistillParams(**recipe["distill"]),
        BoostParams(**boost | {"weak_learner": WeakLearnerParams(**boost["weak_learner"])}),
        BaselineParams(**recipe["baselines"]),
    )


SPLIT, TABULAR = _read_recipe()


def check_arguments(arguments: dict[str, Any]) -> None:
    for name, value in arguments.items():
        if name in _FIELDS and (wanted := _wanted(value, *_FIELDS[name])):
            raise InputError(f"{name} is {value!r}; give {wanted}.")
    if arguments.get("folds") == 1:
        raise InputError("folds is 1, which leaves no rows out of fold; give 2 or more.")


def _wanted(value: Any, section: Any, name: str) -> str | None:
    """What the field takes, in words, or None if it takes `value`."""
    [field] = (field for field in fields(section) if field.name == name)
    if get_origin(field.type) is Literal:
        choices = get_args(field.type)
        return None if value in choices else f"one of {', '.join(choices)}"
    if value is None and field.default is None:
        return None
    kind, words = (Integral, "an integer") if field.type is int else (Real, "a number")
    limits = {key: limit for key, limit in field.metadata.items() if key in _LIMITS}
    within = (getattr(operator, key)(value, limit) for key, limit in limits.items())
    if isinstance(value, kind) and all(within):
        return None
    return f"{words} that is " + " and ".join(f"{_LIMITS[key]} {limits[key]}" for key in limits)


def encode(values: ArrayLike, name: str, rows: int) -> tuple[NDArray[Any], Ints]:
    """The distinct `values` in sorted order, and each example's index (n,) into them."""
    # NumPy would turn a list's NaN into the text "nan", and hide it among the names.
    column = np.asarray(values, dtype=object if isinstance(values, Sequence) else None)
    if column.shape not in ((rows,), (rows, 1)):
        raise InputError(
            f"{name} has shape {column.shape}; give one value for each of {rows} rows."
        )
    indices, names = pd.factorize(column.ravel(), sort=True)
    if (indices < 0).any():
        raise InputError(f"{name} is missing in row {indices.argmin()}; give every row a value.")
    return pd.Series(names).infer_objects().to_numpy(), indices


def encode_groups(groups: ArrayLike | None, rows: int) -> Ints:
    """Each example's group (n,). With no `groups`, every example is its own."""
    return np.arange(rows) if groups is None else encode(groups, "groups", rows)[1]


def named_mixtures(floor: float, bounds: Bounds | None, names: Sequence[Hashable]) -> Mixtures:
    """Λ over the domains `names`. One that `bounds` does not list may have any share."""
    if bounds is None:
        return Mixtures(floor)
    if not isinstance(bounds, Mapping):
        raise InputError("bounds must map domains to shares, such as {'north': (0.1, 0.5)}.")
    for name in bounds:
        if name not in names:
            raise InputError(f"bounds names {name!r}; the domains are {list(names)}.")
    return Mixtures(floor, tuple(bounds.get(name, (0.0, 1.0)) for name in names))
