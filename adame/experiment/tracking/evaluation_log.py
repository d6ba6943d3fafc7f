"""An evaluation under the keys that MLflow holds it by."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from statistics import mean
from typing import Any

from adame.evaluation.figures import Figures
from adame.evaluation.measures import RECALL
from adame.evaluation.predictions import HELD_OUT as HELD_OUT
from adame.evaluation.summary import Bound, Evaluation
from adame.experiment.tracking.keys import slug
from adame.experiment.tracking.publishing import as_text

_MOST_DOMAINS = 50  # with more, only the error and the objective's measure are logged by domain


def worst_key(split: str, measure: str = "error") -> str:
    """By default, the metric that holds a row's own figure, which for values is the RMSE."""
    return f"{slug(split)}/worst_{measure}"


def method_metrics(evaluation: Evaluation, method: str) -> dict[str, float]:
    """All figures of one method, for its own run."""
    measured = evaluation.methods[method]
    metrics = {"networks": float(measured.networks), "training_flops": measured.flops}
    if measured.trials:
        metrics["tuning_flops"] = measured.tuning_flops
    for split, figures in _by_rows(evaluation, method):
        metrics.update(figure_metrics(split, figures))
    if evaluation.official:
        for split, named in evaluation.official.metrics[method].items():
            metrics.update({f"{slug(split)}/wilds/{slug(k)}": value for k, value in named.items()})
    if measured.bound:
        metrics.update(_of_bound(measured.bound))
    return metrics


def overview_metrics(evaluation: Evaluation) -> dict[str, float]:
    """Each method's worst errors, for the stage's run."""
    return {
        f"{slug(method)}/{worst_key(split, name)}": value
        for method in evaluation.methods
        for split, figures in _by_rows(evaluation, method)
        for name, value in (("error", figures.worst), (figures.measure, figures.lead))
    }


def setting_metrics(evaluations: Sequence[Evaluation], method: str) -> dict[str, float]:
    """For the report's run: `method`'s figures and the overview, as means over the replicates."""
    each = []
    for evaluation in evaluations:
        # MLflow's Compare plots the first metric, which must be the one to choose by.
        by_split = reversed(list(_by_rows(evaluation, method)))
        errors = (pair for split, figures in by_split for pair in figure_metrics(split, figures))
        each.append(dict(errors) | overview_metrics(evaluation))
    shared = [key for key in each[0] if all(key in metrics for metrics in each)]
    return {key: mean(metrics[key] for metrics in each) for key in shared}


def row_params(name: str, algorithm: str, params: Mapping[str, Any]) -> dict[str, str]:
    """The row's own params begin with `method.`, since its run also has the project's."""
    named = {"method": name, **({"algorithm": algorithm} if algorithm else {})}
    keys = (".".join(map(slug, key.split("."))) for key in params)
    return named | {f"method.{k}": as_text(v) for k, v in zip(keys, params.values(), strict=True)}


def method_tags(evaluation: Evaluation, method: str) -> dict[str, str]:
    measured = evaluation.methods[method]
    tags = {}
    for split, figures in measured.splits.items():
        tags[f"{slug(split)}.worst_domain"] = figures.worst_domain
        if figures.certificate_note:
            tags[f"{slug(split)}.certificate_note"] = figures.certificate_note
    if measured.bound:
        tags["theorem1"] = "vacuous estimate" if measured.bound.vacuous else "estimate"
    return tags


def name_tags(evaluation: Evaluation) -> dict[str, str]:
    """What the keys cannot say: the positive class, and the real name of a rewritten domain."""
    tags = {f"domain.{slug(name)}": name for name in evaluation.domain_names if slug(name) != name}
    return tags if evaluation.positive is None else {**tags, "adame.positive": evaluation.positive}


def _by_rows(evaluation: Evaluation, method: str) -> Iterator[tuple[str, Figures]]:
    measured = evaluation.methods[method]
    yield from measured.splits.items()
    if measured.held_out:
        yield HELD_OUT, measured.held_out


def figure_metrics(split: str, figures: Figures) -> Iterator[tuple[str, float]]:
    prefix, metrics = slug(split), figures.metrics
    for name, metric in (metrics | {"error": metrics.get("error") or metrics["rmse"]}).items():
        key = RECALL + slug(name.removeprefix(RECALL)) if name.startswith(RECALL) else name
        for part in ("worst", "uniform", "average"):
            yield f"{prefix}/{part}_{key}", getattr(metric, part).mean
        if name in ("error", figures.measure) or len(figures.domains) <= _MOST_DOMAINS:
            yield from ((f"{prefix}/{key}/{slug(d)}", x.mean) for d, x in metric.domains.items())
    if figures.certificate is not None:
        yield f"{prefix}/certificate", figures.certificate


def _of_bound(bound: Bound) -> Iterator[tuple[str, float]]:
    yield "theorem1/rho", bound.rho
    for term, value in asdict(bound.worst).items():
        yield f"theorem1/{term}", value
    for name, terms in bound.domains.items():
        yield f"theorem1/domain/{slug(name)}/lambda", bound.mixture[name]
        for term, value in asdict(terms).items():
            yield f"theorem1/domain/{slug(name)}/{term}", value
