"""`adame inspect`: what the product sees in a data set."""

from json import dumps
from pathlib import Path
from typing import Annotated

import typer

from adame.core.arrays import Ints
from adame.data.inspection import Inspection
from adame.data.inspection import inspect as inspect_examples
from adame.data.names import listing
from adame.data.schema import CATEGORIES, ORDERED, Columns
from adame.data.sources.files import read_examples

from ..running.terminal import SetOption, err, say, show_table

_MOST_CLASSES = 8
_MOST_DOMAINS = 30


def inspect(
    path: Annotated[
        Path, typer.Argument(help="A table, a folder or pattern of tables, or a folder of images.")
    ],
    label: Annotated[str, typer.Option(metavar="COL", help="The column of classes.")] = "label",
    domain: Annotated[
        list[str] | None,
        typer.Option(metavar="COL", help="The column of domains, or none. Repeatable."),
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
        from adame.experiment.params.sections import data_params  # slow to import

        columns = data_params(vars(columns), settings).columns
    with err().status("Reading the data"):
        found = inspect_examples(read_examples(path, columns, skip_unreadable))
    if json:
        typer.echo(dumps(found.as_json(), indent=2))
    else:
        show(found)


def show(inspection: Inspection) -> None:
    """Print an inspection on stdout."""

    def described(usual: str, *others: str) -> list[str]:
        found = (feature for feature in inspection.features if feature.type in (usual, *others))
        details = {f.name: [f.type != usual and f.type, f.unit, f.order] for f in found}
        return [f"{n} ({listing(filter(None, d))})" if any(d) else n for n, d in details.items()]

    noun = {"image": "images", "text": "texts", "table": "rows"}[inspection.kind]
    classes, domains = len(inspection.class_names), len(inspection.domain_names)
    task = f"classes: {classes:,}" if classes else "regression"
    say(f"{inspection.examples:,} {noun}; {task}; domains: {domains:,}", "bold")
    _show_counts(inspection)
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


def _show_counts(inspection: Inspection) -> None:
    shown = inspection.class_names if len(inspection.class_names) <= _MOST_CLASSES else ()
    names, counts = inspection.domain_names, inspection.counts

    def row(name: str, sizes: Ints) -> list[str]:
        return [name, *(f"{size:,}" for size in (*sizes[: len(shown)], sizes.sum()))]

    rows = list(map(row, names[:_MOST_DOMAINS], counts))
    if len(rest := counts[_MOST_DOMAINS:]):
        rows.append(row(f"{len(rest):,} more", rest.sum(axis=0)))
    show_table(["domain", *shown, "total"], rows, [row("total", counts.sum(axis=0))])
