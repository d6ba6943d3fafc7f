"""How a model reads its inputs: decided once, at training, and applied ever after."""

import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal, TypeAlias

from adame.data.inputs import Features, Inputs, Kind
from adame.data.tables.columns import Columns
from adame.errors import NewerFormatError

FeatureType: TypeAlias = Literal[
    "number", "duration", "time", "date", "category", "cased", "code", "text", "image"
]
"""A cased category tells `Aa` from `AA`. A code is a category with leading zeros."""

FORMAT = 2
ORDERED = ("number", "duration", "time", "date")
CATEGORIES = ("category", "cased", "code")
DATE_SUFFIX = " (days since 1970)"
"""Ends the name of a date column in `Features.frame`, where it holds numbers."""
CODE = "0[0-9]+"
_MOST_KNOWN = 200  # a column with more, such as one of ids, is expected to bring new ones


@dataclass(frozen=True)
class Feature:
    name: str
    type: FeatureType
    known: tuple[str, ...] = ()
    """The categories of the training file. Empty if they were too many to list."""
    unit: str | None = None
    """Of a number, in lower case and in the singular."""
    order: str | None = None
    """Of a date such as 01/02/03: `dmy`, `mdy` or `ymd`. None if training held no such date."""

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
    """None in format 1, which did not store the mark that it inferred: a file must show it."""
    encoding: str | None = None
    """For a new file that is not Unicode."""
    thousands: bool = False
    """Whether `1,234`, or `1.234` under a decimal comma, is known to be a whole number."""
    id: str | None = None
    domain: tuple[str, ...] = ()
    """The columns that give the domain, for a model that takes it."""

    @property
    def columns(self) -> tuple[Feature, ...]:
        """What to look for in a table."""
        if self.kind == "table":
            return self.features
        return (Feature(self.column or self.kind, self.kind),)

    def as_json(self) -> dict[str, Any]:
        return {"format": FORMAT, **asdict(self), "features": list(map(asdict, self.features))}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Schema":
        """The inverse of `as_json`, of this release or an earlier one."""
        fields = {"thousands": bool(stored.get("decimal")), **stored}
        if fields.pop("format", 1) > FORMAT:
            raise NewerFormatError("A later release wrote this schema. Upgrade adame-ml.")
        listed = ({**one, "known": tuple(one.get("known", ()))} for one in stored["features"])
        fields["domain"] = tuple(fields.get("domain", ()))
        return cls(**{**fields, "features": tuple(Feature(**one) for one in listed)})


def schema_of(inputs: Inputs, columns: Columns) -> Schema:
    """The schema for a model of the training `inputs`, which were read with `columns`."""
    schema = inputs.schema or _implied(inputs, columns)
    if not isinstance(inputs, Features):
        return schema
    features = []
    for feature in schema.features:
        if feature.type in CATEGORIES:
            values = tuple(sorted(inputs.frame[feature.name].dropna().unique()))
            if feature.type == "category" and any(re.fullmatch(CODE, value) for value in values):
                feature = replace(feature, type="code")
            feature = replace(feature, known=values if len(values) <= _MOST_KNOWN else ())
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
