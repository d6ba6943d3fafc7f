"""Reads a user's labelled data, tables or a folder of images, as `Examples`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from adame.core.arrays import Bools, Floats, Ints
from adame.data.examples import Examples, Note
from adame.data.images.decoding import check_images, unreadable_error
from adame.data.images.sequences import Chained, Selected, cell_image
from adame.data.inputs import Images, Inputs
from adame.data.inspection import wild_labels
from adame.data.limits import MANY_NUMBERS, MAX_CLASSES, MAX_DOMAINS
from adame.data.names import encode_names, fold, listing, split_name, tidy
from adame.data.readers.formats import ParquetImages, is_parquet
from adame.data.readers.margins import is_sum, is_total
from adame.data.schema import ONE_DOMAIN, Columns, Feature, Kind
from adame.data.sources.image_folders import list_images, place_images
from adame.data.sources.joining import join_tables, open_tables
from adame.data.sources.locations import is_folder
from adame.data.sources.table_files import find_tables
from adame.data.splits.grouping import mark_group_column
from adame.data.tables.cells import NO_CATEGORY, as_text, read_cells
from adame.data.tables.chronology import read_times
from adame.data.tables.inference import infer_feature, infer_features, infer_inputs
from adame.data.tables.numbers import NumberReader, split_units
from adame.data.tables.roles import Roles, assign_roles
from adame.data.tables.table import ROWS_PER_PART, Table
from adame.errors import InputError

_JSON = {".jsonl", ".ndjson"}


def open_labelled(path: Path, columns: Columns) -> tuple[Table, Roles] | None:
    """A table, or the tables of a folder or a pattern as one. None for a folder of images."""
    files = find_tables(path)
    if files is None and is_folder(path):
        return None
    named = (columns.text or "text", columns.image or "image", *columns.categorical)
    wanted = (columns.label, *columns.domain_columns, *named)
    keys = (columns.label, *columns.domain_columns, columns.group, columns.split)
    tables = list(open_tables(files or path, wanted, columns.encoding, list(filter(None, keys))))
    table = join_tables(str(path), files, tables) if files else tables[0]
    return table, assign_roles(table, columns)


def detect_kind(path: Path, columns: Columns) -> Kind:
    if (opened := open_labelled(path, columns)) is None:
        return "image"
    table, roles = opened
    cells = [position for position, kind in roles.inputs.items() if kind != "image"]
    rows = next(table.select(cells, 10_000), None) if cells else None
    found = infer_features(table, rows, roles.inputs).values() if rows is not None else ()
    kinds = [str(feature.type) for feature in found] or list(map(str, roles.inputs.values()))
    return "text" if kinds == ["text"] else "image" if kinds == ["image"] else "table"


def read_examples(path: Path, columns: Columns, skip_unreadable: bool = False) -> Examples:
    """Read and check all of the data. `Examples.skipped` says what was left out or changed."""
    if (opened := open_labelled(path, columns)) is None:
        return _read_folder(path, columns, skip_unreadable)
    table, roles = opened
    image = roles.named.get("image")
    all_parquet = all(part.path and is_parquet(part.path) for part in table.parts or [table])
    stays_on_disk = image if all_parquet else None
    used = {*roles.named.values(), *roles.domains, *roles.inputs} - {stays_on_disk}
    used |= {roles.time[0]} if roles.time else set()
    rows = _above_footers(table, table.read(sorted(used)), roles)
    images = None
    if image is not None:

        def items(kept: Sequence[int]) -> Sequence[bytes | Path]:
            if stays_on_disk is not None:
                return _parquet_images(table, image, rows.index.to_numpy()[list(kept)])
            cells = rows[image].iloc[list(kept)]
            return [cell_image(cell, table.place(row)[0].folder) for row, cell in cells.items()]

        table.check()  # before the slow part
        names = [f"row {table.row_name(row)}" for row in rows.index]
        images, kept = _checked(path, items, names, table.notes, skip_unreadable)
        rows = rows.iloc[kept]
    known = _annotations(table, rows, roles, columns)
    times, are_dates = None, False
    if roles.time:
        times, are_dates = read_times(table, rows[roles.time[0]], roles.time[1])
    inputs = infer_inputs(table, rows, roles.inputs, columns, images)
    table.check()
    inputs = inputs if "group" in known else mark_group_column(inputs)
    text_labels = _stores_text(table, rows[roles.named["label"]])
    examples = _examples(inputs, known, table.notes, text_labels)
    return replace(examples, times=times, times_are_dates=are_dates)


def _stores_text(table: Table, column: pd.Series) -> bool:
    """Whether the cells are text in a format that could have stored them as numbers."""
    paths = (part.path for part in table.parts or [table])
    typed = all(path and (is_parquet(path) or _JSON & {*path.suffixes}) for path in paths)
    return typed and isinstance(column.iloc[0], str)


def _parquet_images(table: Table, position: int, rows: Ints) -> Sequence[bytes | Path]:
    """The images in the rows that have these (n,) numbers. Each is read when it is needed."""
    name, files = table.header[position], []
    for part in table.parts or [table]:
        assert part.path is not None
        files.append(ParquetImages(part.path, part.header[part.positions(name)[0]]))
    starts = np.cumsum([0, *map(len, files)])
    return Selected(Chained(files), starts[rows // ROWS_PER_PART] + rows % ROWS_PER_PART - 1)


def _above_footers(table: Table, rows: pd.DataFrame, roles: Roles) -> pd.DataFrame:
    """A file's last rows are no examples if they are totals, or have neither label nor domain."""
    keys = [roles.named["label"], *roles.domains] if "label" in roles.named else []
    footers: list[int] = []
    for _, cells in rows.groupby(rows.index // ROWS_PER_PART) if table.parts else [(0, rows)]:
        part = table.place(cells.index[0])[0]
        written = [p for p in cells if table.title(p) not in part.from_path]
        written.sort(key=lambda p: part.positions(table.header[p]))  # as the file has them
        end = len(cells)
        while end > 1 and _is_footer(cells[written], end - 1, keys, roles):
            end -= 1
        footers.extend(cells.index[end:])
    if footers:
        table.notes.append(Note(f"row {listing(map(table.row_name, footers))}", "a footer"))
    return rows.drop(footers) if footers else rows


def _is_footer(rows: pd.DataFrame, at: int, keys: Sequence[int], roles: Roles) -> bool:
    empty = [_empty(rows[key].iloc[at : at + 1])[0] for key in keys if key in rows]
    if len(empty) > 1 and all(empty):
        return True
    is_lone_remark = rows.shape[1] > 2 and any(empty) and (as_text(rows.iloc[at]) != "").sum() < 2
    if is_lone_remark or is_sum(rows.iloc[: at + 1], lambda: [rows.iloc[: at + 1]]):
        return True
    return ("text" not in roles.named or any(empty)) and is_total(rows, at)


def _annotations(table: Table, rows: pd.DataFrame, roles: Roles, columns: Columns) -> pd.DataFrame:
    """All that is known of each row, apart from its input."""
    found = {key: rows[position] for key, position in roles.named.items() if key != "image"}
    known = pd.DataFrame({"domain": ONE_DOMAIN}, index=rows.index)
    if domains := [_names(table, rows[position], "domain") for position in roles.domains]:
        known["domain"] = domains[0].str.cat(domains[1:], " / ") if domains[1:] else domains[0]
    _check_limit(table, known["domain"], MAX_DOMAINS, "domains", "data.domain")
    if "label" in found and columns.task == "regression":
        known["label"] = labels = _numbers(table, found["label"], columns, "number to predict")
        table.notes.extend(wild_labels(labels, lambda at: table.row_name(rows.index[at])))
    elif "label" in found:
        known["label"] = _names(table, found["label"], "label")
        if columns.task or not _is_quantity(table, found["label"]):
            _check_limit(table, known["label"], MAX_CLASSES, "classes", "data.label")
    if "weight" in found:
        known["weight"] = weights = _numbers(table, found["weight"], columns, "weight")
        problem = "is no weight. Give numbers from 0 up, and not all 0."
        table.refuse(found["weight"], (weights < 0) | (not weights.any()), problem)
    if "group" in found:
        known["group"] = _each(found["group"], lambda cell: tidy(cell) or None)
    if "split" in found:
        known["split"] = _each(found["split"], lambda cell: split_name(cell) if tidy(cell) else "")
        problem = "is not train, val or test. Correct it, or give the column a type in data.types."
        table.refuse_as_typed(found["split"], known["split"].isna().to_numpy(), problem)
    return known


def _read_folder(path: Path, columns: Columns, skip_unreadable: bool) -> Examples:
    if columns.task == "regression" or columns.weight:
        raise InputError(
            f"{path} is a folder, which holds classes and no numbers. For data.task: regression or "
            "data.weight, give a table with an `image` column."
        )
    folder = list_images(path)
    places, notes = place_images(folder)
    known = pd.DataFrame(places.values(), columns=["split", "domain", "label"])
    placed, notes = list(places), folder.notes + notes
    about = Table(str(path), (), lambda *_: iter(()))
    _check_limit(about, known["label"], MAX_CLASSES, "classes", "data.label")
    _check_limit(about, known["domain"], MAX_DOMAINS, "domains", "data.domain")
    about.check()

    def items(kept: Sequence[int]) -> Sequence[bytes | Path]:
        return folder.items([placed[row] for row in kept])

    images, kept = _checked(path, items, folder.names(placed), notes, skip_unreadable)
    return _examples(images, known.iloc[kept], notes)


def _checked(
    path: Path,
    items: Callable[[Sequence[int]], Sequence[bytes | Path]],
    names: Sequence[str],
    notes: list[Note],
    skip_unreadable: bool,
) -> tuple[Images, list[int]]:
    """The images that decode, and their rows. Each other one adds to `notes`."""
    digests, faults = check_images(items(range(len(names))), names)
    if not digests:
        advice = "That is all of them. Paths in a table start from the table's own folder."
        raise unreadable_error(path, list(faults.values()), advice, most=5)
    if faults and not skip_unreadable:
        advice = "Replace or remove them, or set data.skip_unreadable=true to go on without them."
        raise unreadable_error(path, list(faults.values()), advice, most=len(faults))
    notes += faults.values()
    kept = [row for row in range(len(names)) if row not in faults]
    return Images(np.array(digests, dtype="S32"), items(kept)), kept


def _examples(
    inputs: Inputs, known: pd.DataFrame, notes: list[Note], text_labels: bool = False
) -> Examples:
    label = known["label"]
    labels, class_names, class_notes = (
        (label.to_numpy(), (), [])
        if label.dtype.kind == "f"
        else encode_names(label, "label", not text_labels)
    )
    domains, domain_names, domain_notes = encode_names(known["domain"], "domain")
    groups = np.arange(len(known))
    if "group" in known:  # numbered as they first appear, and a row with none is its own
        given = known["group"].factorize()[0]
        groups = pd.factorize(np.where(given < 0, -1 - groups, given))[0]
    splits = known["split"].tolist() if "split" in known else np.full(len(known), "")
    return Examples(
        inputs=inputs,
        labels=labels,
        domains=domains,
        groups=groups,
        splits=np.array(splits, dtype=np.str_),
        class_names=class_names,
        domain_names=domain_names,
        skipped=(*notes, *class_notes, *domain_notes),
        text_labels=text_labels,
        weights=known["weight"].to_numpy() if "weight" in known else None,
    )


def _each(column: pd.Series, change: Callable[[str], object]) -> Any:
    """(n,) `change` of each cell's text."""
    codes, cells = as_text(column).factorize()
    return np.array([change(cell) for cell in cells], dtype=object)[codes]


def _empty(column: pd.Series) -> Bools:
    return np.asarray(_each(column, lambda cell: fold(cell) in NO_CATEGORY), dtype=bool)


def _names(table: Table, column: pd.Series, role: str) -> pd.Series:
    problem = f"is no {role}, and every row needs one. Fill it in, or remove the row."
    table.refuse(column, _empty(column), problem)
    return as_text(column)


def _numbers(table: Table, column: pd.Series, columns: Columns, role: str) -> Floats:
    before = len(table.problems)
    feature = infer_feature(table, column, column.name, "number") or Feature(role, "number")
    advice = "Correct it, or remove the row."
    reader = NumberReader(table, columns.decimal, columns.decimal is not None, advice)
    (values,) = reader.read(
        column.to_frame(), {column.name: replace(feature, decimal=None)}
    ).values()
    found = table.problems[before:]  # no other type would do for this column
    table.problems[before:] = [(text, {} if "types" in fix else fix) for text, fix in found]
    problem = f"is no {role}, and every row needs one. Fill it in, or remove the row."
    table.refuse(column, np.isnan(values) & (not found), problem)
    return values


def _is_quantity(table: Table, column: pd.Series) -> bool:
    """Report it if so. Whole numbers may well be classes, if nearly each has several rows."""
    sizes = as_text(column).value_counts()
    if len(sizes) > MANY_NUMBERS:
        numbers = split_units(read_cells(sizes.index.to_series()))[0]
        whole = numbers.matching(r"|\d+([.,]0*)?").all() and (sizes == 1).mean() <= 0.1
        if numbers.filled.mean() > 0.9 and not whole:
            table.report(
                f": the label {table.title(column.name)!r} holds {len(sizes):,} different numbers. "
                "To predict the number, set data.task: regression. If each is a class, set "
                "data.task: classification.",
                task="regression",
            )
            return True
    return False


def _check_limit(table: Table, cells: pd.Series, limit: int, plural: str, key: str) -> None:
    distinct = cells.unique()
    if len(distinct) > limit and (count := len(set(map(fold, distinct)))) > limit:
        table.report(
            f" has {count:,} {plural}, over the limit of {limit:,}. Check that {key} names the "
            f"right column, or merge rare {plural}."
        )
