"""What an assessment says beyond its figures: slices, changes, breaches and rows seen before."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from adame.data.inputs import Features
from adame.data.names import fold, listing
from adame.data.streams import stream_inputs
from adame.errors import InputError
from adame.evaluation.changes import Change
from adame.evaluation.display import plus_minus, shortened, title
from adame.evaluation.figures import Figures
from adame.evaluation.measures import RECALL, Outcomes
from adame.evaluation.slices import Slice, weak_slices
from adame.experiment.assessment.entrants import Entrant, Requirement
from adame.experiment.assessment.scoring import Scored
from adame.model.monitoring import changes_in

_FEWEST_COUNTED = 10
"""The interval of fewer rows is too bold: by it, one missed positive would break a recall of .8."""


def slices_in(scored: Scored, name: str) -> list[Slice]:
    """Of a model or a column, on the sample."""
    if (outcomes := scored.outcomes.get(name)) is None:
        return []
    rows, task = scored.sample.rows, outcomes.task
    losses = outcomes.take(rows).losses(task.measures[0])
    return weak_slices(scored.frame, losses, scored.groups[rows], task.power, len(scored.groups))


def changes_for(scored: Scored, subject: Entrant) -> tuple[list[Change], str | None]:
    """Those of the sample, or else why they cannot be told."""
    schema, rows, frame = subject.model.schema, scored.sample.rows, pd.DataFrame()
    features = tuple(feature for feature in schema.features if feature.type != "image")
    domains = None
    if _are_its_domains(scored, subject):
        domains = np.array(scored.domain_names, object)[scored.domains[rows]].tolist()
    try:
        if any(feature.type != "text" for feature in features):
            read = replace(schema, features=features)
            (batch,) = stream_inputs(scored.sample.table, read, len(rows), lambda _: None)
            assert isinstance(batch.inputs, Features)
            frame = batch.inputs.frame
        return changes_in(subject.model, frame, domains, scored.groups[rows]), None
    except InputError as error:
        if not scored.outcomes:
            raise InputError(f"The rows have no labels to measure an error by. {error}") from None
        return [], str(error)


def _are_its_domains(scored: Scored, subject: Entrant) -> bool:
    """The parts of any other column differ from the training rows, even if nothing has changed."""
    if not scored.places.domains:
        return False
    table, trained = scored.sheet.table, subject.params.get("data.domain", ())
    trained = [trained] if isinstance(trained, str) else trained
    if [table.positions(name)[:1] for name in trained] == [[at] for at in scored.places.domains]:
        return True
    known = set(map(fold, subject.model.predictor.domains.gates))
    return not known.isdisjoint(map(fold, scored.domain_names))


def breaches(outcomes: Outcomes, figures: Figures, requirement: Requirement) -> dict[str, float]:
    """The required figure, in each domain where its whole interval is on the wrong side."""
    rule, positive = requirement.rule, outcomes.class_names.index(requirement.positive)
    counted = {
        "recall": outcomes.domains[outcomes.labels == positive],
        "precision": outcomes.domains[outcomes.predicted == positive],
        "flagged": outcomes.domains,
    }[rule.measure]
    found = {}
    for domain in np.flatnonzero(np.bincount(counted) >= _FEWEST_COUNTED).tolist():
        name = outcomes.domain_names[domain]
        figure = figures.metrics[_required_measure(requirement)].domains[name]
        assert figure.low is not None and figure.high is not None
        if figure.low > rule.level if rule.measure == "flagged" else figure.high < rule.level:
            found[name] = figure.mean
    return found


def breach_note(name: str, requirement: Requirement, broken: Mapping[str, float]) -> str:
    measure = title(_required_measure(requirement), requirement.positive)
    each = (f"{plus_minus(figure)} in {shortened(domain, 40)}" for domain, figure in broken.items())
    return (
        f"{name} clearly misses the required {measure}, which is {requirement.rule.level:g}: it "
        f"has {listing(each)}."
    )


def _required_measure(requirement: Requirement) -> str:
    measure = requirement.rule.measure
    return f"{RECALL}{requirement.positive}" if measure == "recall" else measure


def seen_rows(entrant: Entrant, scored: Scored, data_hash: str) -> str | None:
    """Why the model may have been trained on these rows, as far as that can be told."""
    if not scored.outcomes:
        return None
    if data_hash in entrant.training_files:
        return (
            f"{entrant.name} was trained on this very data, which flatters its figures. Assess it "
            "on new rows."
        )
    if scored.times is None or (last := entrant.last_time) is None:
        return None
    if scored.times_are_dates != ("-" in last[1:]):
        return None
    end = np.datetime64(last, "D").astype(float) if scored.times_are_dates else float(last)
    times = np.floor(scored.times) if scored.times_are_dates else scored.times
    # New rows may begin on a model's last day, or in its last year, but they must go beyond it.
    if not (earlier := int((times < end).sum()) if times.max() > end else len(times)):
        return None
    return (
        f"{entrant.name} learnt from rows up to {last}, and {earlier:,} of these rows are no "
        "later, which may flatter its figures. Assess it on later rows, or give `--time none` if "
        "it has seen none of them."
    )
