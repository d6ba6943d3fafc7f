"""Which rows of the table a user means."""

from adame.data.selection import unknown_name
from adame.experiment.reporting.table import Row, Table


def select(table: Table, name: str | None) -> list[Row]:
    """A row by its id, a method's rows by its name, or all of them."""
    if name is None:
        return table.rows
    rows = [row for row in table.rows if row.id == name]
    if not (rows := rows or [row for row in table.rows if row.method == name]):
        raise unknown_name("ROW", name, [row.id for row in table.rows])
    return rows
