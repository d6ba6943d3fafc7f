"""`adame assess`: any models on any rows, side by side, and the promotion of one."""

from collections.abc import Callable
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from adame.data.names import listing
from adame.errors import AdameError
from adame.evaluation.display import interval, plus_minus, shortened, title, visible
from adame.experiment.project.ignoring import ignore_in_project

from ..running.terminal import err, say, show_table, warn
from .predict import DeviceOption, TrustOption

if TYPE_CHECKING:
    from adame.experiment.assessment.results import AssessedTable

_MOST_LINES, _MOST_FINDINGS = 12, 5
_COLUMNS = "Columns. The defaults are those of the last model's project, and `none` names none"
_column = partial(typer.Option, metavar="COL", rich_help_panel=_COLUMNS)


def assess(
    data: Annotated[
        Path,
        typer.Argument(metavar="DATA", help="A table, a folder or pattern of them, or images."),
    ],
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="A new folder, or an earlier assessment to replace.")
    ],
    model: Annotated[
        list[str] | None,
        typer.Option(
            "--model",
            metavar="MODEL",
            help="An export, models:/NAME/2 or models:/NAME@ALIAS. Repeat it to compare.",
        ),
    ] = None,
    predictions: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Someone else's classes, values or probabilities."),
    ] = None,
    promote: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Move NAME's alias `champion` to a model that beats it."),
    ] = None,
    label: Annotated[
        str | None, _column(help="The truth. Without it, only changes are shown.")
    ] = None,
    domain: Annotated[list[str] | None, _column(help="Repeat it to combine columns.")] = None,
    group: Annotated[str | None, _column(help="Rows of one group may err together.")] = None,
    weight: Annotated[str | None, _column(help="How much each row counts.")] = None,
    time: Annotated[str | None, _column(help="For the figures by period.")] = None,
    task: Annotated[
        str | None, typer.Option(help="classification or regression, if there is no model.")
    ] = None,
    positive: Annotated[
        str | None, typer.Option(metavar="CLASS", help="The class that AUROC is about.")
    ] = None,
    decimal: Annotated[
        str | None, typer.Option(help="DATA's decimal mark, if it is not that of training.")
    ] = None,
    log: Annotated[bool, typer.Option(help="Log a run to MLflow.")] = True,
    device: DeviceOption = "auto",
    trust_code: TrustOption = False,
) -> None:
    """Score models, or columns of predictions, on the same rows, and promote the better one.

    It writes DIR/report.html and DIR/table.json, with weak slices and the columns that changed.

    Example: adame assess june.csv --model new-model --out june --promote clinics
    """
    from adame.experiment.assessment import assessing

    with err().status("Assessing"):
        table = assessing.assess(
            data,
            model or (),
            predictions or (),
            label=label,
            domain=domain,
            group=group,
            weight=weight,
            time=time,
            task=task,
            positive=positive,
            out=out,
            promote=promote,
            log=log,
            decimal=decimal,
            device=device,
            trust_code=trust_code,
            warn=warn,
        ).table
    ignore_in_project([data], warn)
    _show(table)
    say(f"All figures: {out / 'report.html'}")
    if table.promotion and not table.promotion.promoted:
        raise AdameError(str(table.promotion))
    if table.promotion:
        say(str(table.promotion), "bold")


def _show(table: "AssessedTable") -> None:
    if table.rows:
        _show_figures(table)
    plain = "RMSE" if table.rows and "rmse" in table.rows[0].metrics else "error"
    for found in table.slices[:_MOST_FINDINGS]:
        figures = f"{plain} {plus_minus(found.error)}, against {plus_minus(found.others)} elsewhere"
        say(visible(f"Weak slice: {found.rule} ({found.rows:,} rows; {figures})."))
    if table.serving:
        say(visible(f"Would serve as data.domain: {listing(table.serving)}."))
    for change in table.changes[:_MOST_FINDINGS]:
        say(visible(str(change)))
    if more := len(table.slices[_MOST_FINDINGS:]) + len(table.changes[_MOST_FINDINGS:]):
        say(f"The report has {more:,} more.")
    if not (table.rows or table.changes):
        say(f"No column of the {table.data['rows']:,} rows clearly differs from training.")


def _show_figures(table: "AssessedTable") -> None:
    """A line for each of the hardest domains, and a column for each model and each difference."""

    def cells(name: str, pick: Callable[[Any], Any]) -> list[str]:
        figures = (plus_minus(pick(row.lead).mean) for row in table.rows)
        gaps = (interval(pick(gap)) for gap in table.differences.values())
        return [shortened(visible(name), 28), *figures, *gaps]

    def in_domain(name: str, figures: Any) -> Any:
        return figures.domains[name]

    domains = table.major_domains(table.shipped)
    overall = [cells(part, attrgetter(part)) for part in ("worst", "uniform", "average")]
    each = [cells(name, partial(in_domain, name)) for name in domains[:_MOST_LINES]]
    against = [f"{table.subject} - {other} [95%, paired]" for other in table.differences]
    header = [title(table.rows[0].measure), *(row.method for row in table.rows), *against]
    show_table(list(map(visible, header)), *([overall, each] if domains[1:] else [overall[-1:]]))
