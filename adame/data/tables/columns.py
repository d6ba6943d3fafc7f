"""What the user says about a table: which column is which, and how its cells are written."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Columns:
    """Each field is the params key `data.<field>`. Names match whatever their case and spaces."""

    label: str = "label"
    domain: str = "domain"
    ignore: tuple[str, ...] = ()
    """Columns to leave out."""
    categorical: tuple[str, ...] = ()
    """Feature columns to read as categories, though they hold numbers."""
    text: str | None = None
    """Like `image`, `group` and `split`: None means the column of that name, if there is one."""
    image: str | None = None
    group: str | None = None
    split: str | None = None
    decimal: str | None = None
    """The decimal mark, `.` or `,`. None infers it from the cells."""
    encoding: str | None = None
    """The encoding of a CSV or TSV file. None accepts UTF-8, UTF-16 and Windows-1252."""
