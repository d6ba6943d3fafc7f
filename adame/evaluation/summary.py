"""`evaluation.json`: every figure of one replicate. It holds no run id and no time.

Beside each method's figures stand its weights, the terms of Theorem 1, and WILDS' own figures.
"""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from adame.core.bounds import Terms, theorem1
from adame.core.mixtures import Mixtures
from adame.core.requirement import Flagging
from adame.data.examples import Examples
from adame.data.sources.registry import DataParams
from adame.data.splits.partition import Partition
from adame.errors import InputError
from adame.evaluation.figures import Curve, Figures, figures_of, measure
from adame.evaluation.predictions import Predictions, held_out_predictions, positive_of
from adame.methods.members import BUILT_IN_NETWORK
from adame.methods.params import ObjectiveParams
from adame.provenance.storage import read_json, write_json

if TYPE_CHECKING:
    from adame.methods.ensemble import Ensemble

FILE = "evaluation.json"
ADAME = "adame"


@dataclass(frozen=True)
class Weights:
    gates: list[str]
    """The domain that each gate stands for. Empty when there is no gate."""
    members: list[str]
    """Those with weight."""
    alpha: list[list[float]]
    """(gates, members), with one row when there is no gate."""
    pool: int
    """How many members they were chosen from."""
    gate_by_domain: dict[str, dict[str, list[float]]]
    """The mean weight (gates,) of each gate, by split and by the data's own domain."""


@dataclass(frozen=True)
class Bound:
    """An estimate of Theorem 1, on the examples that fitted the weights."""

    rho: float
    vacuous: bool
    worst: Terms
    """At `mixture`, the λ in Λ where the total is largest."""
    mixture: dict[str, float]
    domains: dict[str, Terms]


def weights_of(ensemble: "Ensemble", examples: Examples, partition: Partition) -> Weights:
    by_domain: dict[str, dict[str, list[float]]] = {}
    if gate := ensemble.gate:
        rows = partition.eval_rows
        weights = gate.weights(gate.member.eval_scores)
        for split in np.unique(partition.splits[rows]).tolist():
            in_split = partition.splits[rows] == split
            present, index = np.unique(examples.domains[rows[in_split]], return_inverse=True)
            totals = np.zeros((len(present), weights.shape[1]))
            np.add.at(totals, index, weights[in_split])
            means = (totals / np.bincount(index)[:, None]).round(6).tolist()
            names = (examples.domain_names[domain] for domain in present)
            by_domain[split] = dict(zip(names, means, strict=True))
    return Weights(
        gates=list(partition.domain_names) if gate else [],
        members=[ensemble.members[index].name for index in ensemble.active],
        alpha=ensemble.alpha[:, ensemble.active].tolist(),
        pool=len(ensemble.members),
        gate_by_domain=by_domain,
    )


def bound_of(
    ensemble: "Ensemble", partition: Partition, mixtures: Mixtures, delta: float
) -> Bound | None:
    """None for values, which have no margin, and with no examples that fitted the weights."""
    if partition.task.is_regression or not len(partition.fit_rows):
        return None
    rows, gate = partition.fit_rows, ensemble.gate
    bound = theorem1(
        [member.held_out for member in ensemble.members],
        gate.weights(gate.member.held_out) if gate else np.ones((len(rows), 1)),
        ensemble.alpha,
        partition.labels[rows],
        partition.domains[rows],
        [member.capacity for member in ensemble.members],
        gate.member.capacity if gate else 0.0,
        max(member.clip for member in ensemble.members),
        delta,
        mixtures,
    )
    names = partition.domain_names
    return Bound(
        rho=bound.rho,
        vacuous=bound.vacuous,
        worst=bound.worst,
        mixture=dict(zip(names, bound.mixture.tolist(), strict=True)),
        domains=dict(zip(names, bound.domains, strict=True)),
    )


@dataclass(frozen=True)
class Official:
    dataset: str
    classes: list[int]
    """WILDS' index of each of our classes: `data.classes` renumbers them."""
    rows: dict[str, int]
    """How many examples each of WILDS' splits has. A sample or a filter leaves us fewer."""
    metrics: dict[str, dict[str, dict[str, float]]]
    """By method, split and WILDS' own name."""


def official(
    params: DataParams, root: Path, examples: Examples, predictions: Predictions
) -> Official | None:
    """None unless the examples are from WILDS."""
    if params.source != "wilds":
        return None
    from adame.data.sources.wilds.catalog import find_benchmark, find_folder
    from adame.data.sources.wilds.dataset import read_dataset
    from adame.data.sources.wilds.metrics import official_metrics

    benchmark = find_benchmark(params.dataset)
    dataset = read_dataset(benchmark, find_folder(params, root))
    sizes = {split: int((dataset.splits == split).sum()) for split in predictions.split_names}

    def figures(method: str, split: str) -> dict[str, float]:
        in_split = predictions.splits == split
        predicted = predictions.predicted[predictions.index(method), in_split]
        found = official_metrics(params, root, examples, predictions.rows[in_split], predicted)
        return {name: value for name, value in found.items() if math.isfinite(value)}

    return Official(
        dataset=benchmark.name,
        classes=[dataset.class_names.index(name) for name in examples.class_names],
        rows={split: size for split, size in sizes.items() if size},
        metrics={
            method: {split: figures(method, split) for split in predictions.split_names}
            for method in predictions.methods.tolist()
        },
    )


@dataclass(frozen=True)
class MethodEvaluation:
    networks: int
    flops: float
    """The cost of all training that the method needed."""
    splits: dict[str, Figures]
    held_out: Figures | None
    """Out of fold, on the training examples. Choose among runs by this."""
    weights: Weights
    bound: Bound | None = None
    built_in_network: bool = False
    """It needed a network, and no family was one."""
    algorithm: str = ""
    """The method that ran, if the row has another name."""
    params: dict[str, Any] = field(default_factory=dict)
    """The row's own: those that its entry gives, and those that tuning chose."""
    trials: int = 0
    tuning_flops: float = 0.0
    prediction_cost: float | None = None
    """The counted operations of one prediction, if they are known."""
    requirement: Flagging | None = None


def adame_row(algorithms: Mapping[str, str]) -> str | None:
    """Of rows and what each ran, the one called `adame`, or else the first that ran AdaME."""
    found = [name for name, algorithm in algorithms.items() if (algorithm or name) == ADAME]
    return ADAME if ADAME in found else next(iter(found), None)


@dataclass(frozen=True)
class Evaluation:
    delta: float
    class_names: list[str]
    domain_names: list[str]
    minor_domains: list[str]
    experts: dict[str, str | None]
    """For each domain, the expert that learnt it: its own, its cluster's, or none."""
    methods: dict[str, MethodEvaluation]
    rounds: list[dict[str, Any]] = field(default_factory=list)
    """Copied from `boost`, so that the report needs no other stage's files."""
    official: Official | None = None
    curve: Curve | None = None
    importance: dict[str, dict[str, dict[str, float]]] = field(default_factory=dict)
    """By method, column and domain: how far the log loss or RMSE rises when it is shuffled."""
    tuned_on: str | None = None
    """The split that chose the methods' params, if one did."""

    @property
    def split_names(self) -> list[str]:
        """Validation splits before test splits."""
        return list(next(iter(self.methods.values())).splits)

    @property
    def adame(self) -> str | None:
        return adame_row({name: method.algorithm for name, method in self.methods.items()})

    @property
    def positive(self) -> str | None:
        """The positive class, which all figures share."""
        return next(iter(self.methods.values())).splits[self.split_names[0]].positive


def evaluate(
    ensembles: Mapping[str, "Ensemble"],
    predictions: Predictions,
    examples: Examples,
    partition: Partition,
    mixtures: Mixtures,
    delta: float,
    objective: ObjectiveParams = ObjectiveParams(),  # noqa: B008
    described: Mapping[str, Mapping[str, Any]] | None = None,
    tuned_on: str | None = None,
) -> Evaluation:
    """`described` has the `algorithm`, `params` and tuning effort of each row that has any."""
    about = {name: (described or {}).get(name, {}) for name in ensembles}
    adame = adame_row({name: facts.get("algorithm", "") for name, facts in about.items()})
    positive = positive_of(partition, objective)
    measured = measure(predictions, examples, partition, delta, positive, tuned_on)
    methods = {
        method: MethodEvaluation(
            requirement=ensemble.rule.flagging,
            networks=ensemble.networks,
            prediction_cost=ensemble.prediction_cost,
            flops=float(ensemble.flops),
            splits=measured[method],
            held_out=held_out_figures(ensemble, partition, objective),
            weights=weights_of(ensemble, examples, partition),
            bound=bound_of(ensemble, partition, mixtures, delta) if method == adame else None,
            built_in_network=any(member.family == BUILT_IN_NETWORK for member in ensemble.members),
            **about[method],
        )
        for method, ensemble in ensembles.items()
    }
    experts = {
        name: partition.domain_names[cluster] if cluster >= 0 else None
        for name, cluster in zip(examples.domain_names, partition.clusters, strict=True)
    }
    names = (examples.class_names, examples.domain_names, examples.minor_domains)
    classes, domains, minor = map(list, names)
    return Evaluation(delta, classes, domains, minor, experts, methods, tuned_on=tuned_on)


def with_rounds(evaluation: Evaluation, path: Path) -> Evaluation:
    """With what `rounds.json` holds. There is none if `adame` was not among the methods."""
    if not path.exists():
        return evaluation
    content = read_json(path)
    try:
        for entry, key in product(content["rounds"], ("losses", "mixture")):
            entry[key] = dict(zip(content["domains"], entry[key], strict=True))
    except (LookupError, TypeError, ValueError):
        raise InputError(f"{path} is damaged. Run `adame boost`.") from None
    return replace(evaluation, rounds=content["rounds"])


def save_evaluation(evaluation: Evaluation, folder: Path) -> None:
    write_json(folder / FILE, asdict(evaluation))


def held_out_figures(
    ensemble: "Ensemble",
    partition: Partition,
    objective: ObjectiveParams = ObjectiveParams(),  # noqa: B008
) -> Figures | None:
    if (held_out := held_out_predictions({"": ensemble}, partition, objective)) is None:
        return None
    outcomes = held_out.outcomes(
        "", partition.class_names, partition.domain_names, positive_of(partition, objective)
    )
    return figures_of(outcomes, held_out.measure)
