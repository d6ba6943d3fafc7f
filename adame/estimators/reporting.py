"""A fitted estimator beside its best member, as the table and the page that a project writes."""

import html
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from adame.core.mixtures import Mixtures
from adame.data.examples import Examples
from adame.data.inputs import Inputs
from adame.data.splits.partition import Partition
from adame.errors import InputError
from adame.evaluation.curve import learning_curve
from adame.evaluation.figures import Curve, figures_of
from adame.evaluation.importance import with_importance
from adame.evaluation.predictions import (
    HELD_OUT,
    Predictions,
    held_out_predictions,
    positive_of,
    predict,
)
from adame.evaluation.report.measured import InMemory, Measured
from adame.evaluation.report.table import ResultsTable, build_table
from adame.evaluation.summary import (
    ADAME,
    Evaluation,
    MethodEvaluation,
    Weights,
    evaluate,
    weights_of,
)
from adame.methods.baselines.single import beside_majority, pool_best
from adame.methods.boosting import adame
from adame.methods.context import Context
from adame.methods.ensemble import Ensemble, Score
from adame.methods.params import ObjectiveParams

_DELTA = 0.05
_HEAD_BYTES = 4096


@dataclass(frozen=True, eq=False)
class Page:
    """A notebook displays it, and `save` writes it as one file that needs no other."""

    html: str = field(repr=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a new file, or replace an earlier page. Any other file is left as it is."""
        file = Path(path).expanduser()
        if file.is_file() and file.stat().st_size:
            with file.open("rb") as earlier:
                if not re.search(rb"<title>.*: AdaME.*</title>", earlier.read(_HEAD_BYTES)):
                    raise InputError(f"{file} is no page of AdaME's. Name another file.")
        file.write_text(self.html, encoding="utf-8")

    def _repr_html_(self) -> str:
        return (
            '<iframe title="AdaME report" sandbox="allow-scripts" '
            f'style="width: 100%; height: 760px; border: 0" srcdoc="{html.escape(self.html)}">'
            "</iframe>"
        )


@dataclass(frozen=True, eq=False)
class Report(Page):
    """The page of figures, which shows no example."""

    table: ResultsTable = field(repr=False)
    """What `table.json` holds."""
    mistakes: Page | None = field(default=None, repr=False)
    """The examples that the model got most wrong. Only a report on given examples has it."""


@dataclass(frozen=True, eq=False)
class Reporter:
    """What a fit keeps for its reports. Figures are worked out when they are shown."""

    record: InMemory
    data: dict[str, Any]
    objective: ObjectiveParams
    ensembles: dict[str, Ensemble]
    weights: dict[str, Weights]
    held_out: Predictions
    gates: tuple[str, ...]
    curve: Curve | None

    @classmethod
    def of(
        cls,
        context: Context,
        examples: Examples,
        data: dict[str, Any],
        params: dict[str, Any],
        label_and_domain: tuple[Any, Any],
    ) -> Self:
        """The best member is the mean of its folds' models, so its row is `erm-ensemble`."""
        trainer, partition = context.trainer, context.trainer.partition
        objective = trainer.objective_params
        fits = beside_majority(context, {"erm-ensemble": pool_best, ADAME: adame})
        held_out = held_out_predictions(fits, partition, objective)
        assert held_out is not None
        titles = (getattr(column, "name", "") for column in label_and_domain)
        label, domain = (name if isinstance(name, str) else "" for name in titles)
        params = {key: value for key, value in params.items() if np.isscalar(value)}
        params |= {
            "costs": objective.costs,
            "require": objective.require,
            "data.domain_known": objective.domain_known,
        }
        title = " by ".join(filter(None, [label or "y", domain]))
        return cls(
            InMemory(trainer.number, params | {"data.label": label, "data.domain": domain}),
            {**data, "name": title, "family": context.best.name},
            replace(objective, positive=positive_of(partition, objective)),
            {name: fit.unscored() for name, fit in fits.items()},
            {name: weights_of(fit, examples, partition) for name, fit in fits.items()},
            held_out,
            partition.domain_names,
            learning_curve(context, fits[ADAME]),
        )

    def in_brief(self) -> Report:
        """On held-out training examples, for a notebook's cell."""
        return self._report(self._evaluation(), self.held_out, None, self.data)

    def report(
        self,
        examples: Examples,
        clusters: tuple[int, ...],
        copied: bool,
        score: Score,
        given: tuple[pd.DataFrame, Callable[[pd.DataFrame], Score]] | None,
        name: str | None,
    ) -> Report:
        """On `examples`, whose domains have the gates `clusters`, and which `score` scores.

        If they are `copied`, they may be training examples or near copies of them.
        """
        none, splits = np.full(len(examples), -1), np.full(len(examples), "test")
        names = examples.class_names, self.gates
        partition = Partition("train", 1, splits, none, none, none, *names, clusters)
        partition = replace(partition, copied_splits=("test",) if copied else ())
        scored = {
            method: fit.of_members(lambda m: replace(m, eval_scores=score(m)) if m.models else m)
            for method, fit in self.ensembles.items()
        }
        predictions = replace(
            predict(scored, examples, partition, self.objective), measure=self.held_out.measure
        )
        found = evaluate(
            scored, predictions, examples, partition, Mixtures(), _DELTA, self.objective
        )
        judged = self._evaluation().methods
        methods = {m: replace(row, held_out=judged[m].held_out) for m, row in found.methods.items()}
        found = replace(found, methods=methods, curve=self.curve)
        if given:
            found = with_importance(found, self.ensembles, examples, partition, 0, given)
        data = {**self.data, "name": name or self.data["name"]}
        return self._report(found, predictions, examples.inputs, data)

    def _evaluation(self) -> Evaluation:
        held_out, classes, methods = self.held_out, list(self.data["classes"]), {}
        for name, fit in self.ensembles.items():
            outcomes = held_out.outcomes(name, classes, self.gates, self.objective.positive)
            figures = figures_of(outcomes, held_out.measure)
            splits, weights = {HELD_OUT: figures}, self.weights[name]
            methods[name] = replace(
                MethodEvaluation(fit.networks, fit.flops, splits, figures, weights),
                requirement=fit.rule.flagging,
                prediction_cost=fit.prediction_cost,
            )
        return Evaluation(_DELTA, classes, list(self.gates), [], {}, methods, curve=self.curve)

    def _report(
        self,
        found: Evaluation,
        predictions: Predictions,
        inputs: Inputs | None,
        data: dict[str, Any],
    ) -> Report:
        from adame.evaluation.report.page import render_mistakes, render_page, slices_of
        from adame.evaluation.report.plots import domain_plot, plot_files  # matplotlib is slow

        replicates = [Measured(self.record, found, predictions, self.held_out)]
        table = build_table("tabular", replicates)
        plots = plot_files(table, replicates) if inputs else domain_plot(table)
        mistakes = (
            Page(render_mistakes(table, replicates, data["name"], inputs)) if inputs else None
        )
        slices = slices_of(table, replicates, inputs)
        return Report(render_page(table, replicates, data, plots, str, slices), table, mistakes)
