"""`adame.assess`: score, compare, decide on a promotion, log and write, in that order."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from adame.core.intervals import LEVEL
from adame.data.names import unknown_name
from adame.data.schema import NO_DOMAIN
from adame.data.sources.fingerprint import fingerprint
from adame.data.sources.registry import DataParams
from adame.data.streams import Warn, log_warning
from adame.errors import InputError
from adame.evaluation.figures import Figures, figures_of
from adame.evaluation.periods import by_period
from adame.evaluation.report.measured import differences
from adame.evaluation.slices import domain_columns
from adame.experiment.assessment.entrants import Entrant, Given, open_entrants, requirement_of
from adame.experiment.assessment.findings import (
    breach_note,
    breaches,
    changes_for,
    seen_rows,
    slices_in,
)
from adame.experiment.assessment.promotion import challenger_of, promoted, verdict
from adame.experiment.assessment.results import (
    RECIPE,
    AssessedTable,
    Assessment,
    check_replaceable,
    render,
    row_of,
)
from adame.experiment.assessment.run import finish_run, start_run
from adame.experiment.assessment.scoring import TASKS, Question, Scored, score
from adame.experiment.project.layout import Project
from adame.experiment.tracking.registry import check_name
from adame.experiment.tracking.store import Store, StoreError
from adame.model.loading import load
from adame.provenance.hashing import digest
from adame.provenance.source import source_hash


def assess(
    data: object,
    models: Given | Sequence[Given] = (),
    predictions: str | Sequence[str] = (),
    *,
    label: str | None = None,
    domain: str | Sequence[str] | None = None,
    group: str | None = None,
    weight: str | None = None,
    time: str | None = None,
    task: str | None = None,
    positive: object = None,
    out: str | os.PathLike[str] | None = None,
    promote: str | None = None,
    log: bool = True,
    decimal: str | None = None,
    device: str = "auto",
    trust_code: bool = False,
    warn: Warn = log_warning,
) -> Assessment:
    """Score `models`, and the columns `predictions`, on the rows of a file or a data frame.

    A model is an exported folder, a loaded one, or a version such as `models:/NAME@champion`.
    The columns `label` to `time` default to those of the last model's project. With `out`, the
    table and the page are written there. With `promote`, the best model may take that name's alias
    `champion`, and `table.promotion` says whether it did. Raises `InputError` on bad input, before
    anything is written.
    """
    given = list(models) if isinstance(models, list | tuple) else [models]
    columns = [predictions] if isinstance(predictions, str) else list(dict.fromkeys(predictions))
    _check(given, columns, task, promote, log)
    folder = None if out is None else Path(out).expanduser()
    if folder:
        check_replaceable(folder)
    roles = {"label": label, "domain": domain, "group": group, "weight": weight, "time": time}
    required = [role for role, name in roles.items() if name]
    required += ["label"] * bool(columns or promote) + ["domain"] * bool(promote)
    question = Question(
        roles, columns, task, None if positive is None else str(positive), decimal, required
    )
    noted = cache(warn)  # each pass over a file meets the same faults
    opener = partial(load, device=device, decimal=decimal, trust_code=trust_code)
    store = Store(Project.here())
    with TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        entrants, champion = open_entrants(given, columns, promote, store, scratch, opener, noted)
        scored = score(data, entrants, question, noted)
        about = _about(data, scored, scratch)
        figures = {name: _figures(scored, name) for name in scored.outcomes}
        warnings, bars = _faults(entrants, champion, scored, figures, about["hash"])
        for warning in warnings:
            noted(warning)
        subject = entrants[-1] if entrants else None
        if promote:
            subject = challenger_of(entrants, champion, figures, bars)
        table = replace(_table(scored, entrants, subject, figures, about), warnings=warnings)
        if promote and subject:
            gaps = table.differences
            decided = verdict(promote, entrants, subject, champion, figures, gaps, bars)
            table = replace(table, promotion=decided)

        run = _started(store, table, noted) if log else None
        if run:
            table = replace(table, rows=[replace(row, runs=[run]) for row in table.rows])
        if run and subject and table.promotion and table.promotion.promoted:
            version = promoted(store, table.promotion.name, subject, champion, run)
            entrants = [replace(e, version=version) if e is subject else e for e in entrants]
            table = replace(table, promotion=replace(table.promotion, version=version.number))
        assessment = render(table, figures.get(table.subject), scored.outcomes.get(table.subject))
        if folder:
            assessment.write(folder)
        if run:
            assessment.write(scratch / RECIPE)
            try:
                finish_run(store, run, table, figures, entrants, scratch / RECIPE)
            except StoreError as error:
                noted(f"{error} The assessment is whole, but its run is not.")
    return assessment


def _check(
    models: Sequence[object],
    columns: Sequence[str],
    task: str | None,
    promote: str | None,
    log: bool,
) -> None:
    if not (models or columns):
        raise InputError("There is nothing to assess. Give --model, or a column as --predictions.")
    if task not in (None, *TASKS):
        raise unknown_name("--task", str(task), TASKS)
    if promote is not None:
        check_name(promote, "--promote")
        if not models:
            raise InputError("A column cannot be promoted. Give the challenger as --model.")
        if not log:
            raise InputError("A promotion is always logged. Leave out --no-log.")


def _about(data: object, scored: Scored, scratch: Path) -> dict[str, Any]:
    """The data's name, hash and columns. A file's hash is the one that a project would give it."""
    table, places, images = scored.sheet.table, scored.places, scored.sheet.images
    if isinstance(data, str | os.PathLike):
        image = next((table.title(position) for position in sorted(images)), None)
        params = DataParams("files", os.fspath(data), "", NO_DOMAIN, image=image, whole_row=True)
        name, found = Path(os.path.abspath(data)).name, fingerprint(params, Path.cwd(), scratch)  # noqa: PTH100
    else:
        chunks = scored.sheet.table.chunks(range(len(table.header)), 8192)
        hashes = (pd.util.hash_pandas_object(chunk.apply(_hashable)) for chunk in chunks)
        name, found = "data frame", digest(table.header, [digest(h.to_numpy()) for h in hashes])
    roles = {role: getattr(places, role) for role in ("label", "group", "weight", "time")}
    titles = {role: None if at is None else table.title(at) for role, at in roles.items()}
    domain = list(map(table.title, places.domains))
    return {"name": name, "hash": found, "rows": len(scored.domains), **titles, "domain": domain}


def _hashable(cells: pd.Series) -> pd.Series:
    if cells.dtype != object:
        return cells
    return cells.map(
        lambda cell: digest(cell.tobytes()) if hasattr(cell, "tobytes") else repr(cell)
    )


def _figures(scored: Scored, name: str) -> Figures:
    figures = figures_of(outcomes := scored.outcomes[name], scored.measure)
    if scored.times is None:
        return figures
    periods = by_period(outcomes, scored.measure, scored.times, scored.times_are_dates)
    return replace(figures, periods=periods)


def _faults(
    entrants: Sequence[Entrant],
    champion: Entrant | None,
    scored: Scored,
    figures: Mapping[str, Figures],
    data_hash: str,
) -> tuple[list[str], dict[str, str]]:
    """All warnings about the models, and by name those that bar a promotion."""
    bars = {e.name: why for e in entrants if (why := seen_rows(e, scored, data_hash))}
    warnings = list(bars.values())
    if figures and (requirement := requirement_of(entrants)):
        names = (entrant.name for entrant in entrants)
        broken = {
            name: breaches(scored.outcomes[name], figures[name], requirement) for name in names
        }
        excused = broken[champion.name] if champion else {}
        for name in filter(broken.get, broken):
            warnings.append(breach_note(name, requirement, broken[name]))
            if broken[name].keys() - excused:
                bars.setdefault(name, warnings[-1])
    return warnings, bars


def _table(
    scored: Scored,
    entrants: Sequence[Entrant],
    subject: Entrant | None,
    figures: Mapping[str, Figures],
    about: Mapping[str, Any],
) -> AssessedTable:
    outcomes, measure = scored.outcomes, scored.measure
    name = subject.name if subject else list(outcomes)[-1]
    positive = figures[name].positive if figures else None
    settings = {key: about[key] for key in about.keys() - {"name", "hash", "rows"}}
    params_hash = digest(settings, measure, positive)
    hashes = {"data": about["hash"], "params": params_hash, "code": source_hash()}
    ensembles = {entrant.name: entrant.model.ensemble for entrant in entrants}
    slices = slices_in(scored, name)
    changes, changes_note = changes_for(scored, subject) if subject else ([], None)
    return AssessedTable(
        recipe=RECIPE,
        smoke=False,
        replicates=[0],
        delta=round(1 - LEVEL, 6),
        minor_domains=[],
        rows=[row_of(m, found, ensembles.get(m), hashes) for m, found in figures.items()],
        published=None,
        positive=positive,
        data=dict(about),
        models={entrant.name: entrant.digest for entrant in entrants},
        subject=name,
        differences={
            other: differences([outcomes[name]], [outcomes[other]], [measure])[measure]
            for other in outcomes
            if other != name
        },
        slices=slices,
        serving=domain_columns(slices, about["domain"]),
        changes=changes,
        changes_note=changes_note,
    )


def _started(store: Store, table: AssessedTable, warn: Warn) -> str | None:
    """The run's id. Only a promotion cannot do without one."""
    try:
        return start_run(store, table)
    except StoreError as error:
        if table.promotion:
            raise
        warn(f"{error} The assessment was not logged.")
        return None
