"""`adame predict`: an exported model's answers, as a CSV."""

import csv
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, TextIO

import typer

from adame.errors import InputError
from adame.experiment.project.ignoring import ignore_in_project

from ..running.terminal import err, note, warn

_SETS = ("set", "low", "high")

ModelArgument = Annotated[
    Path, typer.Argument(metavar="MODEL", help="A folder that `adame export` wrote.")
]
InputArgument = Annotated[
    Path,
    typer.Argument(
        metavar="INPUT",
        help="A table, an image, a folder of either, a quoted pattern of tables, or a ZIP archive.",
    ),
]
DeviceOption = Annotated[str, typer.Option(help="For networks: auto, cpu, cuda or cuda:N.")]
BatchOption = Annotated[int | None, typer.Option(min=1, help="Inputs in memory at once.")]
TrustOption = Annotated[
    bool, typer.Option("--trust-code", help="Run the outside code that the model needs.")
]


def predict(
    model: ModelArgument,
    inputs: InputArgument,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE.csv", help="New, or earlier predictions. Default: stdout."),
    ] = None,
    fast: Annotated[
        bool, typer.Option("--fast", help="Stop early on each input whose class is clear.")
    ] = False,
    device: DeviceOption = "auto",
    batch: BatchOption = None,
    decimal: Annotated[
        str | None, typer.Option(help="INPUT's decimal mark, if it is not that of training.")
    ] = None,
    coverage: Annotated[
        float | None,
        typer.Option(help="Add sets or intervals that hold the truth at this rate, such as 0.9."),
    ] = None,
    domain: Annotated[
        str | None, typer.Option(help="The domain of all inputs, if the model needs one.")
    ] = None,
    trust_code: TrustOption = False,
) -> None:
    """Give each input's class, probabilities and gate weights. It needs no label or domain.

    Example: adame predict model patients.csv --out predictions.csv
    """
    if out == Path("-"):
        out = None
    if out is not None:
        _check_target(out, inputs)
    ignore_in_project(filter(None, [inputs, out]), warn)

    from adame.data.tables.formula_guard import safe_cell
    from adame.model.loading import load

    loaded = load(
        model,
        fast=fast,
        device=device,
        batch=batch,
        decimal=decimal,
        coverage=coverage,
        trust_code=trust_code,
    )
    loaded.warn = warn
    count = 0
    with _opened(out) as file, err().status("Predicting") as status:
        for part in loaded.stream(inputs, domain):
            frame = loaded.as_frame(part, loaded.class_names).reset_index(allow_duplicates=True)
            columns = [
                cells.round(8).tolist()
                if cells.dtype.kind == "f"
                else map(safe_cell, cells.tolist())
                for _, cells in frame.items()
            ]
            header = [] if count else [map(safe_cell, frame.columns)]
            csv.writer(file, lineterminator="\n").writerows([*header, *zip(*columns, strict=True)])
            count += len(frame)
            status.update(f"Predicted {count:,}")
        if not count:
            raise InputError(f"{inputs} holds no inputs. Give a table with rows, or some images.")
    if out is not None:
        note(f"Wrote {count:,} predictions to {out}.")


def _check_target(out: Path, inputs: Path) -> None:
    from adame.experiment.project.layout import check_kept

    check_kept(out)
    if out.is_dir():
        raise InputError(f"--out is the folder {out}. Name a file, such as predictions.csv.")
    if out.exists() and inputs.exists() and out.samefile(inputs):
        raise InputError(f"--out is the input {inputs}, which would be lost. Name another file.")
    if out.suffix.lower() in (".xlsx", ".parquet", ".json", ".tsv"):
        raise InputError(f"--out is {out}, but predictions are written as CSV. End it in .csv.")
    if out.is_file() and not _holds_predictions(out):
        raise InputError(
            f"--out is {out}, which holds something other than earlier predictions, and would be "
            "lost. Name another file."
        )


def _holds_predictions(file: Path) -> bool:
    """Whether it is empty, or has just the columns that this command writes."""
    with file.open(encoding="utf-8", errors="replace", newline="") as text:
        header = next(csv.reader([text.readline(csv.field_size_limit())]), [])
    if not header:
        return file.stat().st_size == 0
    answers = header[2:] if header[1:2] == ["prediction"] else header[3:]  # an id may lie between
    return (
        header[0] == "input"
        and "prediction" in header[1:3]
        and all(name.startswith(("probability_", "gate_")) or name in _SETS for name in answers)
    )


@contextmanager
def _opened(out: Path | None) -> Iterator[TextIO]:
    """A file appears only once it is whole. A pipe or a device is written as it is."""
    from adame.provenance.storage import atomic

    if out is None:
        yield sys.stdout
    elif out.exists() and not out.is_file():
        with out.open("w", encoding="utf-8", newline="") as file:
            yield file
    else:
        try:
            with (
                atomic(out.resolve()) as scratch,
                scratch.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
            ):
                yield file
        except (PermissionError, NotADirectoryError, FileExistsError) as error:
            raise InputError(f"Cannot write {out}: {error.strerror}. Name another file.") from None
