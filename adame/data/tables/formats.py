"""Tells the forms of a user's data apart, and opens the tables among them."""

import os
from collections.abc import Collection
from pathlib import Path

from adame.data.tables.delimited import csv_table, xlsx_table
from adame.data.tables.table import Table, parquet_table
from adame.errors import InputError

_DELIMITED = (".csv", ".tsv", ".tab", ".txt", ".data", ".dat", "")


def is_folder(path: Path) -> bool:
    """Whether `path` is a folder or an archive of one. Refuses a path that cannot be read."""
    if not os.access(path, os.F_OK):
        raise InputError(f"There is no file or folder {path}. Check the path.")
    if not os.access(path, os.R_OK):
        raise InputError(f"Cannot read {path}. Check its permissions.")
    return path.is_dir() or path.suffix.lower() == ".zip"


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() in (".parquet", ".pq")


def open_table(path: Path, wanted: Collection[str], encoding: str | None) -> Table:
    """`wanted` are column names by which to know the header among title rows and sheets."""
    suffix = path.suffix.lower()
    if is_parquet(path):
        return parquet_table(path)
    if suffix in (".xlsx", ".xlsm"):
        return xlsx_table(path, wanted)
    if suffix in _DELIMITED:
        return csv_table(path, wanted, encoding)
    raise InputError(
        f"{path}: cannot read a {suffix} file as data. Give a CSV, TSV, Parquet or xlsx table, "
        "or a folder or ZIP archive of images."
    )
