"""Decides which domains of `AdaMEClassifier` get a gate, and which members it fits."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline

from adame.arrays import Bools, Floats, Ints
from adame.errors import InputError
from adame.estimators.metadata import encode

MAX_GATES = 100
ALL, SMALL = "all", "(small domains)"


@dataclass(frozen=True, eq=False)
class Plan:
    """A member to fit."""

    name: str
    estimator: Any
    rows: Bools  # (n,) the rows that it may learn from


def named(members: Sequence[Any]) -> list[tuple[str, Any]]:
    """Each classifier with a name: the one given, or that of its class, numbered if it recurs."""
    estimators: dict[str, Any] = {}
    for place, member in enumerate(members):
        name, estimator = member if isinstance(member, tuple) else (None, member)
        is_estimator = hasattr(estimator, "get_params") and not isinstance(estimator, type)
        if not (is_estimator and is_classifier(estimator)):
            raise InputError(
                f"members[{place}] is {estimator!r}; give a scikit-learn classifier, such as "
                "LogisticRegression(), or a (name, classifier) pair."
            )
        last = estimator[-1] if isinstance(estimator, Pipeline) else estimator
        name = name or type(last).__name__.lower()
        estimators[f"{name}-{place}" if name in estimators else name] = estimator
    return list(estimators.items())


def gated_domains(
    sample_domain: ArrayLike | None, rows: int, least: int
) -> tuple[NDArray[Any], Ints]:
    """The domains (p,) that get a gate, and each row's index (n,) into them, or -1.

    The loss of a handful of rows is mostly noise, and a minimax would chase it. So domains of
    under `least` rows are pooled, and are left out if together they are still that small.
    """
    if sample_domain is None:
        return np.array([ALL]), np.zeros(rows, int)
    names, domains = encode(sample_domain, "sample_domain", rows)
    large = np.bincount(domains) >= least
    if large.sum() > MAX_GATES:
        raise InputError(
            f"sample_domain has {large.sum()} domains, and each needs its own experts. "
            f"Merge them into {MAX_GATES} or fewer, or raise min_domain_rows."
        )
    if large.all() or len(names) == 1:
        return names, domains
    pooled = (~large[domains]).sum() >= least or not large.any()
    fate = f"count as one domain, {SMALL!r}" if pooled else "only train the all-domain members"
    small = names[~large].tolist()
    warnings.warn(
        f"These domains have under {least} rows (min_domain_rows), and {fate}: "
        f"{', '.join(map(repr, small[:10]))}{', …' if len(small) > 10 else ''}.",
        stacklevel=3,
    )
    index = np.where(large, np.cumsum(large) - 1, large.sum() if pooled else -1)
    return np.array([*names[large], SMALL], object) if pooled else names[large], index[domains]


def plan_pool(
    estimators: Sequence[tuple[str, Any]], names: NDArray[Any], domains: Ints, folds: Ints
) -> tuple[list[Plan], Floats]:
    """Each estimator on all rows and on each domain, and the Q-ensemble's α (p, members)."""
    plans = [Plan(name, each, np.ones(len(domains), bool)) for name, each in estimators]
    first_expert = np.zeros(len(names), int)
    for domain, domain_name in enumerate(names):
        own = domains == domain
        # A domain that is a single group lies in one fold, and has nothing to learn from there.
        if not own.all() and len(np.unique(folds[own])) > 1:
            first_expert[domain] = len(plans)
            plans += [Plan(f"{name}/{domain_name}", each, own) for name, each in estimators]
    start = np.zeros((len(names), len(plans)))
    for gate, first in zip(start, first_expert, strict=True):
        gate[first : first + len(estimators)] = 1 / len(estimators)
    return plans, start
