"""What a trained model expects of new inputs."""

import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Literal, TypeAlias

from adame.data.inputs import Features, Inputs, Kind
from adame.data.tables.columns import Columns

FeatureType: TypeAlias = Literal["number", "date", "category", "code"]
"""A code is a category with leading zeros, which is lost once it has been read as a number."""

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
    """Like `encoding`: as set for training, and used for a new file that leaves it open."""
    encoding: str | None = None

    def as_json(self) -> dict[str, Any]:
        return {**asdict(self), "features": [asdict(feature) for feature in self.features]}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Schema":
        """The inverse of `as_json`, and of `dataclasses.asdict`."""
        features = tuple(
            Feature(one["name"], one["type"], tuple(one.get("known", ())))
            for one in stored["features"]
        )
        return cls(**{**stored, "features": features})


def schema_of(inputs: Inputs, columns: Columns) -> Schema:
    """The schema of the training inputs, which were read with `columns`."""
    if not isinstance(inputs, Features):
        column = (columns.image if inputs.kind == "image" else columns.text) or inputs.kind
        return Schema(inputs.kind, column=column, encoding=columns.encoding)
    features = []
    for name, cells in inputs.frame.items():
        if cells.dtype.kind != "f":
            values = tuple(sorted(cells.dropna().unique()))
            padded = any(re.fullmatch(CODE, value) for value in values)
            known = values if len(values) <= _MOST_KNOWN else ()
            features.append(Feature(name, "code" if padded else "category", known))
        elif name.endswith(DATE_SUFFIX):
            features.append(Feature(name.removesuffix(DATE_SUFFIX), "date"))
        else:
            features.append(Feature(name, "number"))
    return Schema("table", tuple(features), decimal=columns.decimal, encoding=columns.encoding)
