"""`adame inspect`: what the product sees in a data set."""

from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..running.terminal import err, out, printable
from .run import SetOption

if TYPE_CHECKING:
    from rich.table import Table

    from adame.data.inspection import Inspection

_MOST_CLASSES = 8
_MOST_DOMAINS = 30


def inspect(
    path: Annotated[Path, typer.Argument(help="A table, or a folder of images.")],
    label: Annotated[str, typer.Option(metavar="COL", help="The column of classes.")] = "label",
    domain: Annotated[
        list[str] | None,
        typer.Option(metavar="COL", help="The column of sources, or none. Repeatable."),
    ] = None,
    text: Annotated[str | None, typer.Option(metavar="COL", help="The column of texts.")] = None,
    image: Annotated[str | None, typer.Option(metavar="COL", help="The column of images.")] = None,
    group: Annotated[str | None, typer.Option(metavar="COL", help="The column of groups.")] = None,
    split: Annotated[str | None, typer.Option(metavar="COL", help="The column of splits.")] = None,
    ignore: Annotated[
        list[str] | None, typer.Option(metavar="COL", help="A column to leave out. Repeatable.")
    ] = None,
    categorical: Annotated[
        list[str] | None,
        typer.Option(metavar="COL", help="A column to read as categories. Repeatable."),
    ] = None,
    decimal: Annotated[str | None, typer.Option(help="The decimal mark: '.' or ','.")] = None,
    encoding: Annotated[
        str | None, typer.Option(help="The encoding of a file that is not Unicode, as cp1251.")
    ] = None,
    skip_unreadable: Annotated[
        bool, typer.Option("--skip-unreadable", help="List damaged images, and go on.")
    ] = False,
    settings: SetOption = None,
    json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Count a data set's examples by domain and class, and warn of what would mislead.

    Each option stands for a key of params.yaml: --label for data.label, and so on. Give any other
    key of the section as --set data.task=regression.

    Example: adame inspect heart.csv --label disease --domain hospital
    """
    from adame.data import inspection
    from adame.data.sources.files import read_examples
    from adame.data.tables.columns import Columns

    columns = Columns(
        label=label,
        domain=tuple(domain or ["domain"]),
        ignore=tuple(ignore or ()),
        categorical=tuple(categorical or ()),
        text=text,
        image=image,
        group=group,
        split=split,
        decimal=decimal,
        encoding=encoding,
    )
    if settings:
        from adame.experiment.params.sections import data_params

        columns = data_params(vars(columns), settings).columns
    with err().status("Reading the data"):
        found = inspection.inspect(read_examples(path, columns, skip_unreadable))
    if json:
        typer.echo(dumps(found.as_json(), indent=2))
    else:
        show(found)


def show(inspection: "Inspection") -> None:
    """Print an inspection on stdout."""
    from adame.data.names import listing
    from adame.data.tables.schema import CATEGORIES, ORDERED

    console = out()

    def say(line: str, style: str = "") -> None:
        console.print(printable(line), style=style, soft_wrap=True)

    def described(usual: str, *others: str) -> list[str]:
        found = (one for one in inspection.features if one.type in (usual, *others))
        details = {f.name: [f.type != usual and f.type, f.unit, f.order] for f in found}
        return [f"{n} ({listing(filter(None, d))})" if any(d) else n for n, d in details.items()]

    noun = {"image": "images", "text": "texts", "table": "rows"}[inspection.kind]
    classes, domains = len(inspection.class_names), len(inspection.domain_names)
    task = f"classes: {classes:,}" if classes else "regression"
    say(f"{inspection.examples:,} {noun}; {task}; domains: {domains:,}", "bold")
    console.print(_counts_table(inspection))
    many = inspection.classes.items() if classes > _MOST_CLASSES else ()
    for title, items in {
        "Classes": [f"{name} ({size:,})" for name, size in many],
        "Splits": [f"{name} ({size:,})" for name, size in inspection.splits.items()],
        "Label": [f"{name} {value:g}" for name, value in (inspection.label or {}).items()],
        "Weights": [f"{name} {value:g}" for name, value in (inspection.weight or {}).items()],
        "Numeric columns": described(*ORDERED),
        "Categorical columns": described(*CATEGORIES),
        "Text columns": described("text") if inspection.kind == "table" else [],
        "Image columns": described("image") if inspection.kind == "table" else [],
    }.items():
        if items:
            say(f"{title}: {listing(items, 40)}")
    for skipped in inspection.skipped:
        say(f"Note: {skipped.what}: {skipped.why}")
    for warning in inspection.warnings:
        say(f"Warning: {warning}", "yellow")


def _counts_table(inspection: "Inspection") -> "Table":
    from rich.box import SIMPLE
    from rich.table import Table
    from rich.text import Text

    shown = inspection.class_names if len(inspection.class_names) <= _MOST_CLASSES else ()
    table = Table(box=SIMPLE)
    table.add_column("domain", overflow="fold")
    for name in (*shown, "total"):
        table.add_column(Text(printable(name)), justify="right", overflow="fold")
    rows = list(zip(inspection.domain_names, inspection.counts, strict=True))
    if len(rows) > _MOST_DOMAINS:
        rest = f"{len(rows) - _MOST_DOMAINS:,} more"
        rows[_MOST_DOMAINS:] = [(rest, inspection.counts[_MOST_DOMAINS:].sum(axis=0))]
    rows.append(("total", inspection.counts.sum(axis=0)))
    for number, (name, counts) in enumerate(rows, 1):
        sizes = (f"{size:,}" for size in (*counts[: len(shown)], counts.sum()))
        table.add_row(Text(printable(name)), *sizes, end_section=number == len(rows) - 1)
    return table
