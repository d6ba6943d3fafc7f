"""What the user says about a table: which column is which, and how its cells are written."""

from dataclasses import dataclass
from typing import Literal

from adame.errors import InputError
from adame.recipes.settings import setting

TYPES = (
    *("number", "duration", "time", "date", "date-dmy", "date-mdy", "date-ymd"),
    *("category", "cased", "text", "ignore"),
)
OR_EMPTY = "-or-empty"
"""After a type, as in `number-or-empty`: a cell that does not fit it is empty, and no error."""
NO_DOMAIN, ONE_DOMAIN = "none", "all"
"""The value of `data.domain` for data with no sources, and the domain that all rows then have."""


@dataclass(frozen=True)
class Columns:
    """Each field is the params key `data.<field>`. Names match whatever their case and spaces."""

    label: str = setting("label", "The column that holds the class, or the number to predict.")
    domain: str | tuple[str, ...] = setting(
        "domain", "The column of domains; a list, whose combinations are the domains; or `none`."
    )
    ignore: tuple[str, ...] = setting((), "Columns to leave out.")
    categorical: tuple[str, ...] = setting((), "Columns of numbers to read as categories.")
    text: str | None = setting(None, "The column of texts, if it is not called `text`.")
    image: str | None = setting(None, "The column of images, if it is not called `image`.")
    group: str | None = setting(None, "The column of groups, if it is not called `group`.")
    split: str | None = setting(None, "The column of splits, if it is not called `split`.")
    decimal: str | None = setting(None, "The decimal mark, `.` or `,`. Unset, it is inferred.")
    encoding: str | None = setting(None, "The encoding of a CSV file. Unset, it is inferred.")
    id: str | None = setting(None, "A column that is no feature, and is copied to predictions.")
    weight: str | None = setting(None, "The column of each row's weight. It is no feature.")
    task: Literal["classification", "regression"] | None = setting(
        None, "Unset, it is classification, and a label that looks like a quantity is refused."
    )
    types: dict[str, str] | None = setting(
        None,
        f"Overrides the type of a column, by name: {', '.join(TYPES)}. With `{OR_EMPTY}` after it, "
        "a cell that is no such number, time or date counts as empty.",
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
