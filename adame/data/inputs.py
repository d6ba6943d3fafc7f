"""What a model sees: images, texts or feature columns, with no label or domain."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Literal, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from adame.errors import InputError
from adame.provenance.hashing import digest, digest_bytes, digest_file

if TYPE_CHECKING:
    import pandas as pd

    from adame.data.tables.schema import Schema

Kind: TypeAlias = Literal["image", "text", "table"]


@dataclass(frozen=True, eq=False)
class _Rows:
    digests: NDArray[np.bytes_]
    """(n,) the content hash of each row, as `S32`."""
    schema: "Schema | None" = field(default=None, kw_only=True)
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
    """Numeric columns are float64 and all others hold text. An empty cell is NaN in both."""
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
    digests = [digest_bytes(one) if isinstance(one, bytes) else digest_file(one) for one in items]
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
