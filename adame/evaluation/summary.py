"""`evaluation.json`: every figure of one replicate. It holds no run id and no time."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

from adame.core.mixtures import Mixtures
from adame.data.examples import Examples
from adame.data.splits.partition import Partition
from adame.errors import InputError
from adame.evaluation.anatomy import Bound, Weights, bound_of, weights_of
from adame.evaluation.figures import Curve, Figures, figures_of, measure
from adame.evaluation.official import Official
from adame.evaluation.predictions import Predictions, held_out_predictions, positive_of
from adame.methods.params import ObjectiveParams
from adame.provenance.storage import read_json, write_json

if TYPE_CHECKING:
    from adame.methods.ensemble import Ensemble

FILE = "evaluation.json"
ADAME = "adame"


@dataclass(frozen=True)
class MethodEvaluation:
    networks: int
    flops: float
    """The cost of all training that the method needed."""
    splits: dict[str, Figures]
    held_out: Figures | None
    """On training rows, each answered by a fit that did not see it. Choose among runs by this."""
    weights: Weights
    bound: Bound | None = None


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

    @property
    def split_names(self) -> list[str]:
        """Validation splits before test splits."""
        return list(next(iter(self.methods.values())).splits)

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
) -> Evaluation:
    measured = measure(predictions, examples, partition, delta, positive_of(partition, objective))
    methods = {
        method: MethodEvaluation(
            networks=ensemble.networks,
            flops=float(ensemble.flops),
            splits=measured[method],
            held_out=held_out_figures(ensemble, partition, objective),
            weights=weights_of(ensemble, examples, partition),
            bound=bound_of(ensemble, partition, mixtures, delta) if method == ADAME else None,
        )
        for method, ensemble in ensembles.items()
    }
    experts = {
        name: partition.domain_names[cluster] if cluster >= 0 else None
        for name, cluster in zip(examples.domain_names, partition.clusters, strict=True)
    }
    names = (examples.class_names, examples.domain_names, examples.minor_domains)
    classes, domains, minor = map(list, names)
    return Evaluation(delta, classes, domains, minor, experts, methods)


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
