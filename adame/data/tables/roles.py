"""Decides what each column of a training table is for."""

from dataclasses import dataclass

from adame.data.examples import Note
from adame.data.inputs import Kind
from adame.data.names import listing
from adame.data.tables.columns import Columns
from adame.data.tables.table import Table
from adame.errors import InputError


@dataclass(frozen=True)
class Roles:
    """Positions in the table's header."""

    kind: Kind
    label: int
    domain: int
    group: int | None
    split: int | None
    inputs: tuple[int, ...]
    """The image column, the text column, or the feature columns."""
    categorical: frozenset[int]
    notes: tuple[Note, ...]


def assign_roles(table: Table, columns: Columns) -> Roles:
    taken: dict[int, str] = {}

    def claim(key: str, name: str) -> int:
        position = table.require(name, f"data.{key}")
        if taken.setdefault(position, key) != key:
            raise InputError(
                f"{table.name}: data.{taken[position]} and data.{key} both name the column "
                f"{table.title(position)!r}. Change one of them."
            )
        return position

    label, domain = claim("label", columns.label), claim("domain", columns.domain)
    for name in columns.ignore:
        repeated = table.positions(name)
        taken.update(dict.fromkeys(repeated if repeated[1:] else [claim("ignore", name)], "ignore"))
    categorical = frozenset(claim("categorical", name) for name in columns.categorical)
    if columns.text and columns.image:
        raise InputError("data.text and data.image are both set. A model reads one: keep that one.")

    optional = {key: getattr(columns, key) for key in ("image", "text", "group", "split")}
    # One group per domain would leave nothing to split, so even these two may not share a column.
    found = {key: claim(key, name) for key, name in optional.items() if name}
    for key in optional:
        has_input = key in ("image", "text") and ("image" in found or "text" in found)
        if key not in found and not has_input and set(table.positions(key)) - set(taken):
            found[key] = claim(key, key)

    rest = [p for p in range(len(table.header)) if p not in taken or p in categorical]
    named = [position for position in rest if table.is_named(position)]
    kind: Kind = "image" if "image" in found else "text" if "text" in found else "table"
    if kind == "table" and not named:
        raise InputError(
            f"{table.name} has no column to learn from. It needs an `image` column, a `text` "
            "column or feature columns."
        )
    ignored = [position for position, key in taken.items() if key == "ignore"]
    left_out = {
        "listed in data.ignore": [repr(table.title(position)) for position in ignored],
        "it has no name": [str(position + 1) for position in rest if position not in named],
        f"the model reads only the {kind}": [
            repr(table.title(position)) for position in named if kind != "table"
        ],
    }
    return Roles(
        kind=kind,
        label=label,
        domain=domain,
        group=found.get("group"),
        split=found.get("split"),
        inputs=tuple(named) if kind == "table" else (found[kind],),
        categorical=categorical,
        notes=tuple(
            Note(f"column {listing(names, 40)}", why) for why, names in left_out.items() if names
        ),
    )
