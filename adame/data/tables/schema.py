"""How a model reads its inputs: decided once, at training, and applied ever after."""

import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal, TypeAlias

from adame.core.arrays import Ints
from adame.data.inputs import Features, Inputs, Kind
from adame.data.tables.columns import Columns
from adame.errors import NewerFormatError
from adame.migrations import newest_version, upgrade

FeatureType: TypeAlias = Literal[
    "number", "duration", "time", "date", "category", "cased", "code", "text", "image"
]
"""A cased category tells `Aa` from `AA`. A code is a category with leading zeros."""

_STORED_AS = "schema"  # its name among the stored formats
ORDERED = ("number", "duration", "time", "date")
CATEGORIES = ("category", "cased", "code")
DATE_SUFFIX = " (days since 1970)"
"""Ends the name of a date column in `Features.frame`, where it holds numbers."""
CODE = "0[0-9]+"
_PADDED = re.compile(CODE).fullmatch
_MOST_KNOWN = 200  # a column with more is expected to bring new ones
_FEWEST_GROUPS = 3


@dataclass(frozen=True)
class Feature:
    name: str
    type: FeatureType
    known: tuple[str, ...] = ()
    """The categories that three training groups or more have. Empty if they are too many."""
    unit: str | None = None
    """Of a number, in lower case and in the singular."""
    order: str | None = None
    """Of a date such as 01/02/03: `dmy`, `mdy` or `ymd`. None if training held no such date."""
    decimal: str | None = None
    """Of a number, if the table's columns differ in their decimal marks."""
    abbreviated: bool = False
    """Whether `19k`, `19M` and `19B` are thousands, millions and billions."""
    or_empty: bool = False
    """Whether a cell that does not fit the type is empty, and no error."""
    offset: int | None = None
    """Dates are read in their local time, and one in UTC is moved by so many minutes, to the zone
    of training. With None, all are read in UTC."""
    timed: bool = False
    """Whether the dates differ in their time of day."""
    identifies: Literal["surely", "maybe", "groups"] | None = None
    """Whether its cells look like ids, of rows or of groups. Training labels settle `maybe`."""

    @property
    def frame_name(self) -> str:
        return self.name + DATE_SUFFIX if self.type == "date" else self.name


@dataclass(frozen=True)
class Schema:
    kind: Kind
    features: tuple[Feature, ...] = ()
    """For a table, in the order of the training file."""
    column: str | None = None
    """For images and texts, the column that holds them when they come in a table."""
    decimal: str | None = None
    """None if the mark of training is not known, so that each file must show its own."""
    encoding: str | None = None
    """For a new file that is not Unicode."""
    thousands: bool = False
    """Whether `1,234`, or `1.234` under a decimal comma, is known to be a whole number."""
    id: str | None = None
    domain: tuple[str, ...] = ()
    """The columns that give the domain, for a model that takes it."""
    header: tuple[str, ...] = ()
    """All columns of the training input, if some became no feature. An array may hold these."""

    @property
    def columns(self) -> tuple[Feature, ...]:
        """What to look for in a table."""
        if self.kind == "table":
            return self.features
        return (Feature(self.column or self.kind, self.kind),)

    def as_json(self) -> dict[str, Any]:
        features = list(map(asdict, self.features))
        return {"format": newest_version(_STORED_AS), **asdict(self), "features": features}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Schema":
        """The inverse of `as_json`."""
        fields = dict(stored)
        if (version := fields.pop("format", 1)) > newest_version(_STORED_AS):
            raise NewerFormatError("A later release wrote this schema. Upgrade adame-ml.")
        fields = upgrade(_STORED_AS, fields, version)
        features = (Feature(**f | {"known": tuple(f["known"])}) for f in fields["features"])
        lists: dict[str, Any] = {key: tuple(fields[key]) for key in ("domain", "header")}
        lists["features"] = tuple(features)
        return cls(**fields | lists)


def schema_of(
    inputs: Inputs, columns: Columns, rows: Ints | None = None, groups: Ints | None = None
) -> Schema:
    """The schema that travels with a model of `inputs`, which were read with `columns`.

    It lists categories only if it is given the training `rows`. `groups` (n,) covers all rows.
    """
    schema = inputs.schema or _implied(inputs, columns)
    if not isinstance(inputs, Features):
        return schema
    features = []
    for feature in schema.features:
        if feature.type in CATEGORIES:
            cells = inputs.frame[feature.name]
            if feature.type == "category" and any(map(_PADDED, cells.dropna().unique())):
                feature = replace(feature, type="code")
            if rows is not None:
                holders = cells.iloc[rows].to_frame("cell")
                holders["group"] = rows if groups is None else groups[rows]
                counts = holders.drop_duplicates()["cell"].value_counts()
                known = sorted(counts.index[counts >= _FEWEST_GROUPS])
                feature = replace(feature, known=(*known,) if len(known) <= _MOST_KNOWN else ())
        features.append(feature)
    return replace(schema, features=tuple(features))


def _implied(inputs: Inputs, columns: Columns) -> Schema:
    """For inputs that came from no table, or that release 0.1 stored."""
    if not isinstance(inputs, Features):
        column = (columns.image if inputs.kind == "image" else columns.text) or inputs.kind
        return Schema(inputs.kind, column=column, encoding=columns.encoding)
    features = tuple(
        Feature(name.removesuffix(DATE_SUFFIX), "date" if name.endswith(DATE_SUFFIX) else "number")
        if cells.dtype.kind == "f"
        else Feature(name, "category")
        for name, cells in inputs.frame.items()
    )
    return Schema("table", features, None, columns.decimal, columns.encoding, bool(columns.decimal))
