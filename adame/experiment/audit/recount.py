"""Works every figure out again: predictions from scores and weights, and rows from predictions."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from importlib import metadata
from itertools import zip_longest
from typing import Any

import numpy as np

from adame.core.arrays import Bools
from adame.core.tasks import Answers
from adame.data.examples import Examples
from adame.errors import InputError, NewerFormatError
from adame.evaluation.display import shortened
from adame.evaluation.figures import figures_of
from adame.evaluation.measures import Outcomes
from adame.evaluation.predictions import eval_answers, judged_answers
from adame.evaluation.report.table import FILE, ResultsTable, build_table
from adame.experiment.audit.links import (
    BrokenLinkError,
    Caveat,
    Lock,
    place,
    restoring,
)
from adame.experiment.project.freshness import changed_code
from adame.experiment.project.layout import Project
from adame.experiment.project.outputs import Outputs
from adame.experiment.project.records import Record
from adame.experiment.reporting.formats import load_table, table_files
from adame.experiment.reporting.replicates import Evaluated, load_replicate, remeasured
from adame.provenance.storage import read_json

_TIE = 1e-5  # another CPU may order two logits this close the other way
_STABLE_FIELDS = frozenset(
    ("id", "worst", "uniform", "average", "domains", "certificate", "networks", "held_out")
) | {"data_hash", "params_hash", "code_hash"}
"""The fields of a row that must come out alike even if other code wrote the table."""
_FIX = "adame report"


def recount(lock: Lock, record: Record, examples: Examples) -> Evaluated:
    """One replicate's evaluation, with figures that owe nothing to `evaluation.json`."""
    project, step = lock.project, record.step
    outputs, stored = Outputs(project, step.replicate), load_replicate(step.folder(project))
    predictions, partition = stored.predictions, outputs.partition

    def broken(problem: str) -> BrokenLinkError:
        where = place(project, step)
        return BrokenLinkError("predictions", f"In {where}, {problem}.", restoring(lock, record))

    rows = np.concatenate([part.eval_rows for _, part in outputs.fits])
    splits = np.concatenate([part.splits[part.eval_rows] for _, part in outputs.fits])
    if not (np.array_equal(predictions.rows, rows) and np.array_equal(predictions.splits, splits)):
        raise broken("the predictions are not of the rows that the split holds out")
    if predictions.methods.tolist() != list(outputs.ensembles):
        raise broken("the predictions are not of the methods that were fitted")
    ends = np.cumsum([len(part.eval_rows) for _, part in outputs.fits])[:-1]
    parts = np.split(np.arange(len(rows)), ends)
    for (fitted, part), places in zip(outputs.fits, parts, strict=True):
        for method, ensemble in fitted.items():
            said, answers = stored.outcomes(method), eval_answers(ensemble, examples, part)
            if wrong := int((~_following(said.take(places), answers)).sum()):
                raise broken(f"{wrong:,} predictions of {method} do not follow from its weights")

    if problem := _held_out_problem(stored, outputs):
        raise broken(problem)
    fresh = remeasured(stored, examples, partition)
    for method, measured in fresh.evaluation.methods.items():
        for split, figures in measured.splits.items():
            said_before = stored.evaluation.methods[method].splits.get(split)
            counted, claimed = asdict(figures), said_before and asdict(said_before)
            del counted["certificate_note"]
            if said_before and list(said_before.metrics) == ["error"]:  # It claims no other.
                del counted["metrics"]
            if found := _difference(claimed, counted, f"{method}/{split}"):
                raise broken(f"evaluation.json {found}")
    return fresh


def _held_out_problem(stored: Evaluated, outputs: Outputs) -> str | None:
    """The recommendation rests on these. An evaluation may have none."""
    if (said := stored.held_out) is None:
        return None
    partition, rows = outputs.partition, outputs.partition.judged_rows
    truth = (said.labels, partition.labels[rows]), (said.domains, partition.domains[rows])
    if not all(np.array_equal(*pair) for pair in truth):
        return "the held-out predictions are not of the rows that fit the weights"
    for method, ensemble in outputs.ensembles.items():
        answers = judged_answers(ensemble, partition)
        claimed = stored.evaluation.methods[method].held_out
        if not (answers or claimed or method in said.methods):
            continue
        names = partition.class_names, partition.domain_names
        outcomes = (
            said.outcomes(method, *names, stored.evaluation.positive)
            if method in said.methods
            else None
        )
        if not (outcomes and answers and _following(outcomes, answers).all()):
            return f"the held-out predictions of {method} do not follow from its weights"
        counted = asdict(figures_of(outcomes, said.measure))
        if found := _difference(claimed and asdict(claimed), counted, f"{method}/held_out"):
            return f"evaluation.json {found}"
    return None


def _following(said: Outcomes, answers: Answers) -> Bools:
    """(n,) whether the stored answers are these, but for last digits, which machines differ in."""
    if said.task.is_regression:
        return np.asarray(
            np.isclose(said.predicted, answers.predicted, _TIE, 10 * _TIE * said.labels.std())
        )
    valid = said.predicted.clip(0, len(said.class_names) - 1)
    _, confidence, log_odds = answers.summarised(said.labels.clip(0, len(said.class_names) - 1))
    chance = answers.probabilities[np.arange(len(valid)), valid]
    same: Bools = (valid == said.predicted) & (abs(chance - confidence) < _TIE)
    same &= abs(said.confidence - confidence) < 10 * _TIE
    if said.positive_log_odds is not None and said.positive in said.class_names:
        ranked = answers.log_odds(said.class_names.index(said.positive))
        same &= abs(said.positive_log_odds - ranked) < 100 * _TIE
    return same if said.log_odds is None else same & (abs(said.log_odds - log_odds) < 100 * _TIE)


def check_table(
    project: Project, record: Record, replicates: Sequence[Evaluated], row: str | None
) -> Iterator[Caveat]:
    """`table.json` against the predictions, then each other format against `table.json`."""
    try:
        stored = load_table(project.results)
    except NewerFormatError:
        raise
    except InputError:
        raise BrokenLinkError("table", f"results/{FILE} is missing or damaged.", _FIX) from None
    fresh = build_table(record.params["recipe"], replicates)
    if [listed.id for listed in stored.rows] != [listed.id for listed in fresh.rows]:
        raise BrokenLinkError("table", f"results/{FILE} lists other rows than were run.", _FIX)
    same_code = _same_code(record)
    chosen = {selected.id for selected in fresh.select(row)}
    for claimed, counted in zip(stored.rows, fresh.rows, strict=True):
        if claimed.id in chosen:
            fields = asdict(counted)
            stable = _STABLE_FIELDS | (
                {"metrics", "measure"} if len(claimed.metrics) > 1 else set()
            )
            names = [n for n in fields if n != "runs" and (same_code or n in stable)]
            if found := _difference(asdict(claimed), {n: fields[n] for n in names}, claimed.id):
                raise BrokenLinkError("table", f"results/{FILE} {found}.", _FIX)
            _check_run_ids(project, claimed.id, claimed.runs, counted.runs)
    if same_code and stored.positive != fresh.positive:
        found = _difference(stored.positive, fresh.positive, "the positive class")
        raise BrokenLinkError("table", f"results/{FILE} {found}.", _FIX)
    if same_code and stored.advice != fresh.advice:
        found = _difference(" ".join(stored.advice), " ".join(fresh.advice), "its advice")
        raise BrokenLinkError("table", f"results/{FILE} {found}", _FIX)
    for problem in _format_mismatches(project, stored):
        if same_code:
            raise BrokenLinkError("table", problem, _FIX)
        yield Caveat(
            "Other code wrote results/, so table.json was worked out again, and the other "
            "formats were checked by their hashes."
        )
        break


def _check_run_ids(project: Project, row: str, claimed: list[str], recorded: list[str]) -> None:
    """A server that was sent a run late gave it an id of its own, and the table uses that."""
    path = project.output("sync") / "aliases.json"
    aliases = [read_json(path)["aliases"]] if path.exists() else []
    for receipt in project.state.glob("published/*/*.json") if claimed != recorded else ():
        aliases.append(read_json(receipt)["ids"])
    for said, run_id in zip_longest(claimed, recorded):
        if said != run_id and not (said and any(known.get(run_id) == said for known in aliases)):
            problem = (
                f"results/{FILE} names the run {said} for {row}, and outputs/evaluate has "
                f"{run_id}. `evaluate` may have run again since."
            )
            raise BrokenLinkError("table", problem, _FIX)


def _format_mismatches(project: Project, table: ResultsTable) -> Iterator[str]:
    for name, text in table_files(table).items():
        path = project.results / name
        if name == FILE or not path.is_file():  # the check of hashes reports a missing one
            continue
        lines = path.read_bytes().decode(errors="replace").split("\n")
        pairs = zip_longest(lines, text.split("\n"), fillvalue="")
        for number, (found, expected) in enumerate(pairs, 1):
            if found != expected:
                said, right = _differing_words(found, expected)
                yield f"results/{name} has {said!r} on line {number}, which should be {right!r}."
                break


def _differing_words(found: str, expected: str) -> tuple[str, str]:
    words = (line.replace(",", " ").split() for line in (found, expected))
    pairs = (pair for pair in zip_longest(*words, fillvalue="") if pair[0] != pair[1])
    said, right = next(pairs, (found, expected))
    return shortened(said, 60), shortened(right, 60)


def _same_code(record: Record) -> bool:
    """Layouts and resampled intervals can be repeated only by the code and the NumPy that ran."""
    writers = ("adame/experiment/reporting/", "adame/evaluation/", "adame/core/")
    same_numpy = record.run.tags.get("version.numpy") == metadata.version("numpy")
    return same_numpy and not any(name.startswith(writers) for name in changed_code(record))


def _difference(claimed: Any, counted: Any, path: str) -> str | None:
    """The first place in which a stored value is not the one that was worked out."""
    if isinstance(claimed, Mapping) and isinstance(counted, Mapping):
        found = (_difference(claimed.get(k), value, f"{path} {k}") for k, value in counted.items())
        return next(filter(None, found), None)
    if isinstance(claimed, float) and isinstance(counted, float):
        same = math.isclose(claimed, counted, rel_tol=1e-9, abs_tol=1e-12)
    else:
        same = claimed == counted
    return None if same else f"gives {path} as {claimed}, and the predictions give {counted}"
