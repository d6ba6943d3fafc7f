"""What a model sees: images, texts or feature columns, with no label or domain."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from adame.core.arrays import Ints
from adame.data.schema import CATEGORIES, CODE, DATE_SUFFIX, Columns, Feature, Kind, Schema
from adame.errors import InputError
from adame.provenance.hashing import digest, digest_bytes, digest_file

if TYPE_CHECKING:
    import pandas as pd

_PADDED = re.compile(CODE).fullmatch
_MOST_KNOWN = 200  # a column with more is expected to bring new ones
_FEWEST_GROUPS = 3


@dataclass(frozen=True, eq=False)
class _Rows:
    digests: NDArray[np.bytes_]
    """(n,) the content hash of each row, as `S32`."""
    schema: Schema | None = field(default=None, kw_only=True)
    """How the training table was read, if there was one."""

    def __len__(self) -> int:
        return len(self.digests)

    @cached_property
    def digest(self) -> str:
        """The content hash of all rows, in order."""
        return digest(self.digests)


@dataclass(frozen=True, eq=False)
class Images(_Rows):
    kind: ClassVar[Kind] = "image"
    items: Sequence[bytes | Path]
    """Encoded images or their files, for `open_image`. May be read lazily."""


@dataclass(frozen=True, eq=False)
class Texts(_Rows):
    kind: ClassVar[Kind] = "text"
    items: Sequence[str]


@dataclass(frozen=True, eq=False)
class Features(_Rows):
    kind: ClassVar[Kind] = "table"
    frame: "pd.DataFrame"
    """Numeric columns are float64 and all others hold text. A missing value is NaN in both."""
    parts: Mapping[str, Texts | Images] = field(default_factory=dict)
    """The text and image columns, by name."""

    @cached_property
    def by_kind(self) -> dict[Kind, Texts | Images]:
        """What a text or an image learner reads. Several text columns are joined, in order."""
        found = {part.kind: part for part in self.parts.values()}
        texts = [part.items for part in self.parts.values() if isinstance(part, Texts)]
        if len(texts) > 1:
            found["text"] = make_texts(list(map("\n".join, zip(*texts, strict=True))))
        return found


Inputs: TypeAlias = Images | Texts | Features
T = TypeVar("T", bound=Inputs)


def make_texts(items: Sequence[str]) -> Texts:
    return Texts(np.array([digest_bytes(item.encode()) for item in items], dtype="S32"), items)


def make_images(items: Sequence[bytes | Path]) -> Images:
    digests = [
        digest_bytes(item) if isinstance(item, bytes) else digest_file(item) for item in items
    ]
    return Images(np.array(digests, dtype="S32"), items)


def part_of(inputs: Inputs, kind: Kind) -> Inputs:
    """A table's texts or images if it has that `kind`, and otherwise the inputs as they are."""
    return inputs.by_kind.get(kind, inputs) if isinstance(inputs, Features) else inputs


def require_inputs(inputs: Inputs, expected: type[T], reader: str) -> T:
    """The inputs, or the part of a table that has the `expected` type."""
    inputs = part_of(inputs, expected.kind)
    if not isinstance(inputs, expected):
        raise InputError(
            f"{reader} cannot read {inputs.kind} inputs. Use a learner or model made for them."
        )
    return inputs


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
    """For inputs that carry no schema, such as those that came from no table."""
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
