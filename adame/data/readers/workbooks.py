"""Excel and OpenDocument workbooks: finds the sheet that holds the data."""

import re
import warnings
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from adame.data.examples import Note
from adame.data.limits import check_expansion
from adame.data.names import listing
from adame.data.readers.layout import Row, Rows, below_header, find_header
from adame.data.tables.table import Table
from adame.errors import InputError


def sheet_table(path: Path, wanted: Collection[str]) -> Table:
    """The one sheet whose header names most of `wanted`."""
    with _sheets(path) as sheets:
        headers = {title: find_header(path, rows(), wanted) for title, rows in sheets.items()}
    title = max(headers, key=lambda name: (headers[name].wanted, headers[name].names))
    rivals = [name for name in headers if headers[name].wanted == headers[title].wanted > 0]
    if len(rivals) > 1:
        raise InputError(
            f"{path} has data in several sheets: {listing(map(repr, rivals))}. "
            "Join them into one sheet, or save the one that you mean as its own file."
        )

    def rows() -> Iterator[Row]:
        with _sheets(path) as sheets:
            yield from sheets[title]()

    table = below_header(path, rows, wanted, lambda rows, _: pd.DataFrame(rows, dtype=object))
    others = (name for name in headers if name != title and headers[name].names)
    table.notes.extend(
        Note(f"sheet {name!r}", f"the data is in sheet {title!r}") for name in others
    )
    return table


@contextmanager
def _sheets(path: Path) -> Iterator[dict[str, Rows]]:
    import openpyxl  # slow to import, and few files need it
    from python_calamine import CalamineError, load_workbook

    if zipfile.is_zipfile(path):
        with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
            unpacked = sum(part.file_size for part in archive.infolist())
            check_expansion(path, path.stat().st_size, unpacked)
    faults = (zipfile.BadZipFile, zlib.error, KeyError, OSError, SyntaxError, ValueError)
    try:
        if path.suffix.lower() in (".xlsx", ".xlsm"):  # calamine would lose the cells' formats
            with warnings.catch_warnings(action="ignore"):  # about styles, which play no part here
                book = openpyxl.load_workbook(path, read_only=True, data_only=True)
            with closing(book):
                yield {sheet.title: partial(_xlsx_rows, sheet) for sheet in book.worksheets}
        else:
            with load_workbook(path) as book:
                cells = {s: book.get_sheet_by_name(s).to_python(False) for s in book.sheet_names}
            yield {title: rows.__iter__ for title, rows in cells.items()}
    except InputError:
        raise
    except (CalamineError, *faults) as error:
        raise InputError(
            f"{path} is not a whole workbook ({error}). Save it again, with no password."
        ) from error


def _xlsx_rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # some writers state too small a size, which would cut rows off
    width = 0
    for cells in sheet.iter_rows():
        width = max(width, len(cells))
        yield [_shown(cell) for cell in cells] + [""] * (width - len(cells))


def _shown(cell: Any) -> object:
    """The cell's value, with the leading zeros that a format such as `000` displays."""
    if type(cell.value) is int and re.fullmatch("00+", cell.number_format or ""):
        return str(cell.value).zfill(len(cell.number_format))
    return "" if cell.value is None else cell.value
