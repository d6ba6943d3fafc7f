"""How a table is read: what the user says about its columns, and the schema that follows.

The schema is decided once, at training, and a model applies it ever after.
"""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Literal, TypeAlias

from adame.errors import InputError, NewerFormatError
from adame.migrations import newest_version, upgrade
from adame.recipes.settings import setting

TYPES = (
    *("number", "duration", "time", "date", "date-dmy", "date-mdy", "date-ymd"),
    *("category", "cased", "text", "ignore"),
)
OR_EMPTY = "-or-empty"
"""After a type, as in `number-or-empty`: a cell that does not fit it is empty, and no error."""
NO_DOMAIN, ONE_DOMAIN = "none", "all"
"""The value of `data.domain` for data with no domains, and the domain that all rows then have."""
NO_TIME = "none"

Kind: TypeAlias = Literal["image", "text", "table"]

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


@dataclass(frozen=True)
class Columns:
    """Each field is the params key `data.<field>`. Names match whatever their case and spaces."""

    label: str = setting("label", "The column that holds the class, or the number to predict.")
    domain: str | tuple[str, ...] = setting(
        "domain",
        "The column of domains. Give a list to combine columns, or `none` for a single domain.",
    )
    ignore: tuple[str, ...] = setting((), "Columns to leave out.")
    categorical: tuple[str, ...] = setting((), "Columns of numbers to read as categories.")
    text: str | None = setting(None, "The column of texts, if it is not called `text`.")
    image: str | None = setting(None, "The column of images, if it is not called `image`.")
    group: str | None = setting(None, "The column of groups, if it is not called `group`.")
    split: str | None = setting(None, "The column of splits, if it is not called `split`.")
    time: str | None = setting(
        None,
        "The column that says when each row happened, to [test on the latest rows](time.md). "
        "Unset or `none`, rows are split at random.",
    )
    decimal: str | None = setting(None, "The decimal mark, `.` or `,`. Unset, it is inferred.")
    encoding: str | None = setting(None, "The encoding of a CSV file. Unset, it is inferred.")
    id: str | None = setting(
        None, "A column to copy to the predictions. It is not used as a feature."
    )
    weight: str | None = setting(None, "The column of each example's weight.")
    task: Literal["classification", "regression"] | None = setting(
        None,
        "`classification` or `regression`. You must set it if the label looks like a quantity.",
    )
    types: dict[str, str] | None = setting(
        None,
        f"Overrides the type of a column, by name: {', '.join(TYPES)}. With `{OR_EMPTY}` after it, "
        "a cell that is not a valid number, time or date is a missing value.",
    )
    whole_row: bool = True

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f'data.decimal is {self.decimal!r}. It must be "." or ",".')
        for name, kind in (self.types or {}).items():
            if kind.removesuffix(OR_EMPTY) not in TYPES:
                raise InputError(
                    f"data.types gives {name!r} the type {kind!r}. Choose from: {', '.join(TYPES)}."
                )

    @property
    def domain_columns(self) -> tuple[str, ...]:
        return (self.domain,) if isinstance(self.domain, str) else self.domain

    @property
    def time_column(self) -> str | None:
        return None if (self.time or NO_TIME).lower() == NO_TIME else self.time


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
