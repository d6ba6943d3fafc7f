"""An assessment's `table.json` and `report.html`, made of the parts of a project's own."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from adame.core.intervals import LEVEL
from adame.data.names import listing
from adame.errors import InputError
from adame.estimators.reporting import Page
from adame.evaluation.changes import Change
from adame.evaluation.display import interval, title, visible
from adame.evaluation.figures import Figures, Spread
from adame.evaluation.measures import Outcomes
from adame.evaluation.report import page
from adame.evaluation.report.blocks import Block, Line, blocks
from adame.evaluation.report.measured import Difference
from adame.evaluation.report.panels import Confusion, Residuals
from adame.evaluation.report.table import FILE, DomainSpread, ResultsTable, Row
from adame.evaluation.slices import Slice
from adame.experiment.assessment.promotion import Promotion
from adame.experiment.project.layout import check_kept
from adame.methods.ensemble import Ensemble
from adame.provenance.storage import atomic, read_json, write_json

RECIPE, SPLIT = "assessment", "test"
_NO_CERTIFICATE = (
    "There is no certificate, since only you know whether a model has seen these rows, or whether "
    "later ones will be like them."
)
_TITLE = b": AdaME assessment</title>"
_MOST_PANELS = 60


@dataclass(frozen=True, kw_only=True)
class AssessedTable(ResultsTable):
    """What an assessment's `table.json` holds. With no labels, it has no `rows`."""

    data: dict[str, Any]
    """Its `name`, `hash` and number of `rows`, and the columns that were read for each role."""
    models: dict[str, str]
    """The hash of each model, by its row's `method`."""
    subject: str
    """The model that `differences`, `slices` and `changes` are about."""
    differences: dict[str, Difference] = field(default_factory=dict)
    """The subject's `measure` less that of each other row. Below zero, the subject is better."""
    slices: list[Slice] = field(default_factory=list)
    serving: list[str] = field(default_factory=list)
    """The columns of `slices` that would serve as `data.domain`."""
    changes: list[Change] = field(default_factory=list)
    changes_note: str | None = None
    """Why changes were not looked for."""
    promotion: Promotion | None = None
    warnings: list[str] = field(default_factory=list)

    def featured(self, split: str) -> Row:
        return next(row for row in self.rows if row.method == self.subject)


@dataclass(frozen=True, eq=False)
class Assessment(Page):
    """The page, which a notebook displays and `save` writes, and its figures."""

    table: AssessedTable = field(repr=False)

    def write(self, folder: Path) -> None:
        check_replaceable(folder)
        write_json(folder / FILE, asdict(self.table))
        with atomic(folder / page.FILE) as scratch:
            scratch.write_text(self.html, encoding="utf-8")


def check_replaceable(folder: Path) -> None:
    """The folder must be new or empty, or hold an assessment. Other files beside one stay."""
    check_kept(folder / FILE)
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir():
        raise InputError(f"--out is {folder}, but {nearest} is a file. Name a new folder.")
    held = [p.name for p in folder.glob("*") if not p.name.startswith(".")]
    ours = [name for name in (FILE, page.FILE) if name in held]
    if held and not (ours and all(_is_assessment(folder / name) for name in ours)):
        raise InputError(
            f"--out is {folder}, which holds something other than an earlier assessment: "
            f"{listing(sorted(held))}. Name a new folder."
        )


def _is_assessment(file: Path) -> bool:
    try:
        if file.name == FILE:
            return read_json(file).get("recipe") == RECIPE
        with file.open("rb") as opened:
            return _TITLE in opened.read(4096)
    except (InputError, OSError):
        return False


def row_of(
    method: str, figures: Figures, ensemble: Ensemble | None, hashes: Mapping[str, str]
) -> Row:
    """`hashes` are those of the data, the params and the code. The run is added once it exists."""
    return Row(
        id=f"{method}/{SPLIT}",
        method=method,
        split=SPLIT,
        worst=Spread(figures.worst),
        uniform=Spread(figures.uniform),
        average=Spread(figures.average),
        domains={d: DomainSpread(e.n, e.error, None, None) for d, e in figures.domains.items()},
        certificate=None,
        certificate_note=_NO_CERTIFICATE,
        networks=ensemble.networks if ensemble else 0,
        flops=0.0,
        held_out=None,
        adame_less_this=None,
        official={},
        runs=[],
        data_hash=hashes["data"],
        params_hash=hashes["params"],
        code_hash=hashes["code"],
        measure=figures.measure,
        metrics=figures.metrics,
        positive=figures.positive,
        periods=figures.periods,
        requirement=ensemble.rule.flagging if ensemble else None,
    )


def figure_blocks(table: AssessedTable) -> list[Block]:
    """The errors, the paired differences, and then those of a project's blocks that apply."""
    kinds = ("errors", "requirement", "periods", "measures", "domains")
    errors, *others = (block for block in blocks(table) if block.kind in kinds)
    return [_without_training(errors), *_differences(table), *others]


def _without_training(block: Block) -> Block:
    first, gone = block.header.index("certificate"), 2  # and the number of models

    def kept(cells: Sequence[str]) -> list[str]:
        return [*cells[:first], *cells[first + gone :]]

    lines = [
        Line(kept(line.cells), frozenset(k - gone * (k > first) for k in line.bold), line.row)
        for line in block.lines
    ]
    columns = range(first, len(block.header) - gone)
    return replace(block, header=kept(block.header), lines=lines, domain_columns=columns)


def _differences(table: AssessedTable) -> list[Block]:
    """One line for each domain, and one column for each other row."""
    if not (gaps := list(table.differences.values())):
        return []
    parts = [(p, [getattr(gap, p) for gap in gaps]) for p in ("worst", "uniform", "average")]
    if len(domains := table.major_domains(table.featured(SPLIT))) > 1:
        parts += [(name, [gap.domains[name] for gap in gaps]) for name in domains]
    lines = [
        Line(
            [visible(name), *map(interval, each)],
            frozenset(k for k, gap in enumerate(each, 1) if gap.low > 0 or gap.high < 0),
        )
        for name, each in parts
    ]
    subject, measure = visible(table.subject), title(table.rows[0].measure)
    note = (
        f"Below zero, {subject} is better. The {LEVEL:.0%} intervals are paired: both sides "
        "answered the same rows. Bold ones exclude zero."
    )
    header = ["domain", *(f"minus {visible(name)}" for name in table.differences)]
    return [
        Block("details", f"The {measure} of {subject}, minus each other's", header, lines, [note])
    ]


def render(table: AssessedTable, figures: Figures | None, outcomes: Outcomes | None) -> Assessment:
    """`figures` and `outcomes` are the subject's, if the rows have labels."""
    looked_into = _looked_into(table, figures, outcomes) if figures and outcomes else {}
    template = page.templates().get_template("assessment.html")
    return Assessment(template.render(table=table, **looked_into), table)


def _looked_into(table: AssessedTable, figures: Figures, outcomes: Outcomes) -> dict[str, Any]:
    from adame.evaluation.report.plots import domain_plot  # matplotlib is slow to import

    row = table.featured(SPLIT)
    major, panel = table.major_domains(row), Residuals if outcomes.task.is_regression else Confusion
    rows = (outcomes.domains == outcomes.domain_names.index(name) for name in major[:_MOST_PANELS])
    plots = domain_plot(table) if len(major) > 1 else {}
    return {
        "subject": row,
        "assessed": figures,
        "measure": title(row.measure),
        "classes": outcomes.class_names,
        "calibrated": outcomes.log_odds is not None,
        "major": major,
        "panels": {name: panel.of(outcomes.take(r)) for name, r in zip(major, rows, strict=False)},
        "plots": {Path(name).stem: base64.b64encode(png).decode() for name, png in plots.items()},
        "blocks": figure_blocks(table),
        "where": "these rows",
        "replicates": [],
    }
