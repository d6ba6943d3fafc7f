"""Decides what each column of a training table is for."""

from collections.abc import Sequence
from dataclasses import dataclass

from adame.data.examples import Note
from adame.data.names import listing
from adame.data.schema import NO_DOMAIN, Columns
from adame.data.tables.table import Table
from adame.errors import InputError


@dataclass(frozen=True)
class Roles:
    """Positions in the table's header. A column that is missing is a problem of the table."""

    named: dict[str, int]
    """By key: `label`, `group`, `split`, `weight`, `id`, `text` and `image`, as far as found."""
    domains: tuple[int, ...]
    inputs: dict[int, str | None]
    """With the type that the user gave, if any."""
    time: tuple[int, str | None] | None = None
    """With its type, likewise. The column may have another role too, and usually is an input."""


def assign_roles(table: Table, columns: Columns) -> Roles:
    taken: dict[int, str] = {}

    def claim(key: str, name: str) -> list[int]:
        found = table.positions(name) or table.nearest(name, key)
        for position in found:
            if taken.setdefault(position, key) != key and key != "types":
                raise InputError(
                    f"{table.name}: data.{taken[position]} and data.{key} both name the column "
                    f"{table.title(position)!r}. Change one of them."
                )
        return found[:1]

    named = dict(zip(["label"], claim("label", columns.label), strict=False))
    names = columns.domain_columns
    if names == (NO_DOMAIN,) and not table.positions(NO_DOMAIN):
        names = ()
    domains = tuple(position for name in names for position in claim("domain", name))
    # One group per domain would leave nothing to split, so even these two may not share a column.
    for key in ("image", "text", "group", "split", "weight", "id"):
        if (name := getattr(columns, key)) and (found := claim(key, name)):
            named[key] = found[0]
    types = {p: "ignore" for name in columns.ignore for p in claim("ignore", name)}
    types |= {p: "category" for name in columns.categorical for p in claim("categorical", name)}
    types |= {p: kind for name, kind in (columns.types or {}).items() for p in claim("types", name)}
    for key in ("image", "text", "group", "split"):
        alone = key in ("image", "text") and not columns.whole_row and {"image", "text"} & {*named}
        if key not in named and not alone and set(table.positions(key)) - set(taken):
            (named[key],) = claim(key, key)
    if not columns.whole_row and {"image", "text"} <= {*named}:
        raise InputError("data.text and data.image are both set. Set data.whole_row, or keep one.")

    parts: dict[int, str | None] = {named[key]: key for key in ("image", "text") if key in named}
    firsts = [p for p, name in enumerate(table.header) if table.positions(name)[0] == p]
    rest = [p for p in firsts if taken.get(p, "types") in ("types", "categorical", "ignore")]
    rest = [p for p in rest if table.is_named(p) and types.get(p) != "ignore"]
    unread = rest if parts and not columns.whole_row else []
    inputs = {**{p: types.get(p) for p in rest if p not in unread}, **parts}
    if not inputs:
        table.check()
        raise InputError(
            f"{table.name} has no column to learn from. It needs an `image` column, a `text` "
            "column or feature columns."
        )
    everything = range(len(table.header))
    left_out: dict[str, Sequence[object]] = {
        "listed in data.ignore": [repr(table.title(p)) for p in types if types[p] == "ignore"],
        "it has no name": [p + 1 for p in everything if not table.is_named(p) and p not in taken],
        "it is there twice, and counts once": [
            repr(table.title(p)) for p in inputs if table.positions(table.header[p])[1:]
        ],
        f"the model reads only the {listing(parts.values())}, as data.whole_row is off": [
            repr(table.title(p)) for p in unread
        ],
    }
    table.notes.extend(Note(f"column {listing(v, 40)}", why) for why, v in left_out.items() if v)
    time = None
    if name := columns.time_column:
        time = next(
            ((p, types.get(p)) for p in table.positions(name) or table.nearest(name, "time")), None
        )
    return Roles(named, domains, dict(sorted(inputs.items())), time)
