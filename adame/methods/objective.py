"""What a fit minimises over the worst domain, as groups of examples and weights for the solver.

Members learn from the classes as they come. α is fitted with the log of the class weights added to
the scores, and is then scaled to fit the unweighted examples, so that probabilities stay
calibrated. Only the decision rule leans towards a class. Its offsets start at minus the log of each
class's share, and then move to lower the worst group's smoothed errors or costs.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from adame.core.arrays import Floats, Ints
from adame.core.decision import Rule
from adame.core.ensemble import LEAST_PROBABILITY
from adame.core.losses import Loss
from adame.core.mixtures import Mixtures
from adame.core.objective import GroupRisk
from adame.core.requirement import Required
from adame.data.names import listing, unknown_name
from adame.data.splits.partition import Partition
from adame.errors import InputError
from adame.methods.params import ObjectiveParams

_SMALL_CELL = 10


def check_objective(params: ObjectiveParams, class_names: Sequence[str], bounded: bool) -> None:
    if not class_names and (params.kind != "error" or params.costs):
        raise InputError("A regression has no classes to weigh. Unset objective and costs.")
    if class_names and params.loss != "squared":
        raise InputError("loss is for a regression. Unset it, or set data.task: regression.")
    if bounded and params.kind == "worst-class":
        raise InputError("Bounds are on domains, and worst-class weighs cells. Unset the bounds.")
    cost_matrix(params.costs, class_names)
    if params.require is not None:
        _check_requirement(params, class_names)


def _check_requirement(params: ObjectiveParams, class_names: Sequence[str]) -> None:
    asked = params.require.items() if isinstance(params.require, dict) else ()
    is_valid = [k in get_args(Required) and isinstance(v, Real) and 0 < v < 1 for k, v in asked]
    if is_valid != [True]:
        raise InputError(
            f"require is {params.require!r}. Give one of recall, precision or flagged, with a "
            "share above 0 and below 1, such as {'recall': 0.8}."
        )
    if not class_names:
        raise InputError("require is about a class, and a regression has none. Unset it.")
    if params.costs or params.kind != "error":
        other = "costs" if params.costs else "objective"
        raise InputError(f"require and {other} would both set the decision. Unset one of them.")
    if params.positive is None and len(class_names) != 2:
        raise InputError(
            "require is about one class. Set data.positive (in Python, positive) to one of: "
            f"{listing(class_names)}."
        )


def cost_matrix(costs: dict[str, dict[str, float]] | None, names: Sequence[str]) -> Floats | None:
    """(C, C) by true and then predicted class. A mistake that is not listed costs 1."""
    if not costs:
        return None
    matrix = 1 - np.eye(len(names))
    for true, row in costs.items():
        for predicted, cost in row.items():
            for name in {true, predicted} - set(names):
                raise unknown_name("costs", name, names)
            if not 0 <= cost < np.inf or (cost and true == predicted):
                raise InputError(
                    f"costs gives {cost} for {true!r} taken for {predicted!r}. "
                    "Give 0 or more for a mistake, and nothing for a right answer."
                )
            matrix[names.index(true), names.index(predicted)] = cost
    if not matrix.any():
        raise InputError("costs makes every mistake free. Give one of them a cost above 0.")
    return matrix


@dataclass(frozen=True, eq=False)
class Objective:
    """The objective on some of the examples that fit the weights."""

    params: ObjectiveParams
    partition: Partition
    rows: Ints
    watch: Callable[[], None] = lambda: None
    """Raises `TimeUpError` once the solver has no time left."""

    @cached_property
    def domains(self) -> Ints:
        return self.partition.domains[self.rows]

    @cached_property
    def places(self) -> Ints:
        """Where the examples are in a member's held-out scores."""
        return np.searchsorted(self.partition.fit_rows, self.rows)

    @cached_property
    def costs(self) -> Floats | None:
        return cost_matrix(self.params.costs, self.partition.class_names)

    @property
    def by_class(self) -> bool:
        """Whether classes count otherwise than by their examples."""
        return self.params.kind != "error"

    @property
    def loss(self) -> Loss:
        return self.partition.task.loss(self.params.loss)

    @cached_property
    def groups(self) -> Ints:
        """(n,) the domain, or the (domain, class) cell. A tiny cell joins its class's largest."""
        if self.params.kind != "worst-class":
            return np.unique(self.domains, return_inverse=True)[1]
        labels, counts = self.partition.labels[self.rows], self._counts
        cells = self.domains * counts.shape[1] + labels
        small = np.bincount(cells)[cells] < _SMALL_CELL  # in examples, however little they weigh
        domains = np.where(small, counts.argmax(axis=0)[labels], self.domains)
        return np.unique(domains * counts.shape[1] + labels, return_inverse=True)[1]

    def risk(self, mixtures: Mixtures) -> GroupRisk:
        weights = self._weights
        if self.costs is not None:
            weights = weights * self._class_costs[self.partition.labels[self.rows]]
        targets = self.partition.targets[self.rows]
        return GroupRisk(targets, self.groups, mixtures, weights, self.loss, watch=self.watch)

    def offsets(self, gates: int) -> Floats | None:
        """(gates, C) what turns real odds into those under the objective's weights."""
        offsets = self.rule(gates).offsets
        if self.costs is None:
            return offsets
        return np.log(self._class_costs) + (np.zeros((gates, 1)) if offsets is None else offsets)

    def rule(self, gates: int) -> Rule:
        """The best decision, were the probabilities exact and the adversary even."""
        if self.partition.task.is_regression:
            values = self.partition.labels[self.partition.train_rows]
            return Rule(scaling=self.partition.scaling, lowest=0.0 if values.min() >= 0 else None)
        shares = self._shares if gates == len(self._shares) else self._shares.mean(0, keepdims=True)
        return Rule(-np.log(shares) if self.by_class else None, self.costs)

    def errors(self, predicted: NDArray[Any]) -> Floats:
        """(p,) the objective's own measure in each domain, of answers on these examples."""
        labels = self.partition.labels[self.rows]
        if self.costs is not None:
            return self.by_domain(self.means(self.costs[labels, predicted]))
        errors, power = self.partition.task.errors(predicted, labels), self.loss.power
        return self.by_domain(self.means(errors**power)) ** (1 / power)

    def means(self, values: Floats) -> Floats:
        """(groups,) the weighted mean of `values` (n,) in each group."""
        totals = np.bincount(self.groups, self._weights * values)
        means: Floats = totals / np.bincount(self.groups, self._weights)
        return means

    def by_domain(self, values: Floats, merge: np.ufunc = np.maximum) -> Floats:
        """(p,) the largest of each domain's `values` (groups,), or what `merge` makes of them."""
        merged = np.zeros(len(self.partition.domain_names))
        merge.at(merged, self.group_domains, values)
        return merged

    @cached_property
    def group_domains(self) -> Ints:
        """(groups,) the domain that most of a group's examples are from."""
        count = len(self.partition.domain_names)
        pairs = np.bincount(
            self.groups * count + self.domains, minlength=(self.groups.max() + 1) * count
        )
        domains: Ints = pairs.reshape(-1, count).argmax(axis=1)
        return domains

    @cached_property
    def _weights(self) -> Floats:
        weights = self.partition.weights_of(self.rows)
        if self.params.kind != "balanced":
            return weights
        balanced: Floats = weights / self._shares[self.domains, self.partition.labels[self.rows]]
        return balanced

    @cached_property
    def _counts(self) -> Floats:
        """(p, C) the weight of each cell."""
        partition = self.partition
        counts = np.zeros((len(partition.domain_names), partition.task.outputs))
        labels = partition.task.classes(partition.labels[self.rows])
        np.add.at(counts, (self.domains, labels), partition.weights_of(self.rows))
        return counts

    @cached_property
    def _shares(self) -> Floats:
        """(p, C) each class's share of each domain, or of all examples where its cell is small.

        A share that rests on a few examples would give those few the say over a whole domain.
        """
        counts = self._counts + 1e-9
        within, overall = counts / counts.sum(1, keepdims=True), (counts.sum(0) + 1) / counts.sum()
        # Members give any class about this much, so a rarer one would win every decision.
        overall = overall.clip(LEAST_PROBABILITY)
        belief = counts**2 / (counts**2 + _SMALL_CELL**2)
        shares: Floats = within**belief * overall ** (1 - belief)
        return shares

    @cached_property
    def _class_costs(self) -> Floats:
        """(C,) the mean cost of getting each class wrong."""
        assert self.costs is not None
        costs: Floats = self.costs.sum(axis=1) / (len(self.costs) - 1)
        return costs.clip(1e-6)
