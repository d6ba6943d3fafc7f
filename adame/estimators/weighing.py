"""Weights, a table and a certificate for models that are already trained."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from adame.core import checks
from adame.core.arrays import Bools, Floats, Ints
from adame.core.certificate import certify, check_delta
from adame.core.ensemble import combine, probability_scores
from adame.core.intervals import domain_errors
from adame.core.losses import softmax
from adame.core.solver import solve_weights
from adame.data.splits.strata import Strata, draw_share
from adame.errors import InputError
from adame.estimators.arguments import Bounds, encode, encode_groups, named_mixtures

ENSEMBLE = "adame"


@dataclass(frozen=True, eq=False)
class Weighing:
    """An ensemble of given models, and how it does on examples that did not fit it."""

    weights: pd.DataFrame
    """α, with a row per gate and a column per member."""
    table: pd.DataFrame
    """Held-out error of the ensemble and of each member: worst, uniform, average, each domain."""
    limits: pd.Series
    """By domain, limits on the ensemble's true error that all hold with probability 1 − δ."""
    classes: NDArray[Any]
    held_out: Bools
    """(n,) the examples behind `table` and `limits`. The others fitted `weights`."""
    as_probabilities: tuple[bool, ...]
    """For each member, whether its scores were read as probabilities, not as logits."""

    @property
    def certificate(self) -> float:
        """The limit on the error of every mixture of these domains, and of no other data."""
        return float(self.limits.max())

    def predict_proba(
        self, scores: Mapping[str, ArrayLike], gate: ArrayLike | None = None
    ) -> Floats:
        """Probabilities (n, C) on new examples. `scores` may lack a member with no weight."""
        alpha = self.weights.to_numpy()
        used = np.flatnonzero(alpha.any(axis=0)) if alpha.any() else np.arange(alpha.shape[1])
        names = self.weights.columns[used]
        if missing := [name for name in names if name not in scores]:
            raise InputError(f"scores lacks {missing}, which the ensemble uses.")
        given = _stacked({name: scores[name] for name in names})
        read_as = tuple(self.as_probabilities[member] for member in used)
        for name, member, was in zip(names, given, read_as, strict=True):
            if was and not _are_probabilities(member):
                raise InputError(f"scores[{name!r}] must be probabilities, as when it was weighed.")
        gate = _gate(gate, given.shape[1])
        if (gate.shape[1], given.shape[2]) != (len(alpha), len(self.classes)):
            raise InputError(
                f"The ensemble has {len(alpha)} gates and {len(self.classes)} classes, and was "
                f"given {gate.shape[1]} and {given.shape[2]}. Pass the same kind of gate again."
            )
        return softmax(combine(_as_logits(given, read_as), gate, alpha[:, used]))

    def predict(
        self, scores: Mapping[str, ArrayLike], gate: ArrayLike | None = None
    ) -> NDArray[Any]:
        """The most likely class (n,) of each new example."""
        predictions: NDArray[Any] = self.classes[self.predict_proba(scores, gate).argmax(axis=1)]
        return predictions


def weigh_scores(
    scores: Mapping[str, ArrayLike],
    labels: ArrayLike,
    domains: ArrayLike,
    gate: ArrayLike | None = None,
    *,
    classes: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    floor: float = 0.2,
    bounds: Bounds | None = None,
    penalty: ArrayLike = 1e-3,
    holdout: float = 0.5,
    delta: float = 0.05,
    seed: int = 0,
) -> Weighing:
    """Fit the weights on some of the examples, and measure and certify the ensemble on the rest.

    No model, and no gate, may have been trained on any of these examples.

    Args:
        scores: by name, each model's logits or probabilities (n, C).
        labels: (n,) the true classes.
        domains: (n,) each example's domain, by name or number.
        gate: (n, gates) a domain classifier's probabilities. Without it there is a single gate.
        classes: (C,) the label of each column of the scores. By default the distinct labels in
            sorted order or, if there are not C of them, the integers from 0.
        groups: (n,) examples that depend on one another. A group is never divided, and the
            certificate allows for its examples erring together.
        floor: the share of the loss that is averaged over the domains.
        bounds: by domain, limits (low, high) on its share of the loss, in place of `floor`.
        penalty: the cost of one unit of weight; a number, or one per model.
        holdout: the share of each domain's groups that is kept for the table and the certificate.
        delta: the chance that the certificate fails.
        seed: draws the held-out examples.
    """
    check_delta(delta)
    given = _stacked(scores)
    if ENSEMBLE in scores:
        raise InputError(f"{ENSEMBLE!r} names the ensemble in the table; rename that model.")
    read_as = tuple(_are_probabilities(member) for member in given)
    pool, rows = _as_logits(given, read_as), given.shape[1]
    class_names, targets = _targets(labels, classes, rows, pool.shape[2])
    names, domains = encode(domains, "domains", rows)
    gate, groups = _gate(gate, rows), encode_groups(groups, rows)
    limits = named_mixtures(floor, bounds, names.tolist()).bounds
    rng = np.random.default_rng(seed)
    held_out = _hold_out(names, domains, groups, holdout, rng)

    fit = ~held_out
    alpha = solve_weights(
        pool[:, fit], gate[fit], targets[fit], domains[fit], floor, penalty, bounds=limits
    ).alpha
    predictions = np.vstack([combine(pool, gate, alpha).argmax(axis=1), pool.argmax(axis=2)])
    wrong, domains = (predictions != targets)[:, held_out], domains[held_out]
    errors = np.array([domain_errors(each, domains, len(names)) for each in wrong])
    table = pd.DataFrame(
        np.c_[errors.max(axis=1), errors.mean(axis=1), wrong.mean(axis=1), errors],
        index=[ENSEMBLE, *scores],
        columns=["worst", "uniform", "average", *names],
    )
    upper = pd.Series(certify(wrong[0], domains, groups[held_out], delta), index=names)
    weights = pd.DataFrame(alpha, columns=list(scores)).rename_axis("gate")
    return Weighing(weights, table, upper, class_names, held_out, read_as)


def _stacked(scores: Mapping[str, ArrayLike]) -> Floats:
    """A copy (members, n, C) of the named (n, C) arrays."""
    if not isinstance(scores, Mapping) or not scores:
        raise InputError("scores must map each model's name to its array of (rows, classes).")
    arrays = {
        name: checks.checked_floats(values, f"scores[{name!r}]", ("rows", "classes"))
        for name, values in scores.items()
    }
    shapes = {name: array.shape for name, array in arrays.items()}
    if len(set(shapes.values())) > 1:
        raise InputError(f"Every model must score the same rows and classes; found {shapes}.")
    return checks.checked_scores(list(arrays.values()))


def _are_probabilities(values: Floats) -> bool:
    return bool(values.min() >= 0 and np.abs(values.sum(axis=1) - 1).max() < 0.05)


def _as_logits(given: Floats, as_probabilities: tuple[bool, ...]) -> Floats:
    for member in np.flatnonzero(as_probabilities):
        given[member] = probability_scores(given[member])
    return given


def _gate(gate: ArrayLike | None, rows: int) -> Floats:
    return np.ones((rows, 1)) if gate is None else checks.checked_gate(gate, rows)


def _targets(
    labels: ArrayLike, classes: ArrayLike | None, rows: int, count: int
) -> tuple[NDArray[Any], Ints]:
    """The class (C,) of each column of the scores, and each example's column (n,)."""
    found, indices = encode(labels, "labels", rows)
    if classes is None:
        classes = found if len(found) == count else np.arange(count)
    names = np.asarray(classes)
    column_of = {name: column for column, name in enumerate(names.ravel().tolist())}
    if len(column_of) != count or not column_of.keys() >= set(found.tolist()):
        raise InputError(
            f"The labels {found[:10].tolist()} cannot be matched to the {count} columns of the "
            "scores. Pass classes, with the label of each column in order."
        )
    return names, np.array([column_of[name] for name in found.tolist()])[indices]


def _hold_out(
    names: NDArray[Any], domains: Ints, groups: Ints, share: float, rng: np.random.Generator
) -> Bools:
    if not 0 < share < 1:
        raise InputError(f"holdout is {share}; give a share between 0 and 1.")
    # Not stratified by class: the held-out examples must be a plain sample of their domain.
    held_out = draw_share(Strata(domains, np.zeros_like(domains), groups), share, rng)
    for side in (held_out, ~held_out):
        sizes = np.bincount(domains[side], minlength=len(names))
        if not sizes.all():
            raise InputError(
                f"Domain {names.tolist()[sizes.argmin()]!r} is too small: it needs a group to fit "
                "the weights and another to certify them. Add rows, or leave the domain out."
            )
    return held_out
