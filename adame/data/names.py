"""When two spellings are one name: of a column, a class, a domain, a category or a split."""

import difflib
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from adame.core.arrays import Ints
from adame.data.examples import Note
from adame.errors import InputError

UNSPACED = r"\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
"""For a character class: Thai, Lao, kana and Han, which put no spaces between words."""
_INVISIBLE = re.compile("\x1b\\[[0-9;]*m|[\x00-\x08\x0e-\x1b\x7f\u200b\ufeff]")
_WHOLE_NUMBER = re.compile(r"(-?[0-9]+)\.0+")
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?")
_SPLITS = {
    **dict.fromkeys(("train", "training", "trn"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "dev"), "val"),
    **dict.fromkeys(("test", "testing", "tst"), "test"),
}


def tidy(text: str) -> str:
    """Drop differences that a reader cannot see: spacing, control codes, how accents are stored."""
    printable = text.encode(errors="backslashreplace").decode()  # file names may not be Unicode
    return " ".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", printable)).split())


def fold(text: str) -> str:
    """One spelling for all that differ in case or width, and for `1` and `1.0`. `007` stays."""
    return without_point_zero(unicodedata.normalize("NFKC", tidy(text)).casefold())


def without_point_zero(text: str) -> str:
    """One gap makes pandas write a whole column of codes such as `11` as `11.0`."""
    return whole[1] if (whole := _WHOLE_NUMBER.fullmatch(text)) else text


def column_key(name: str) -> str:
    return fold(name).replace(" ", "")


def split_name(text: str) -> str | None:
    """`train`, `val` or `test` for their usual spellings, and None for any other text."""
    return _SPLITS.get(re.sub(r"[ _-]?(set|data)$", "", fold(text)))


def listing(items: Iterable[object], most: int = 8) -> str:
    shown = [str(item) for item in items]
    rest = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


def encode_names(
    column: Any, role: str, by_value: bool = False
) -> tuple[Ints, tuple[str, ...], list[Note]]:
    """Give (n,) indices, the sorted names that they index, and a note for each merge.

    `column` is a pandas column of text. Spellings that `fold` together take the commonest.
    With `by_value`, names that are all numbers sort as scikit-learn sorts them: 2 before 10.
    """
    codes, cells = column.factorize()
    counts = dict(zip(cells, np.bincount(codes).tolist(), strict=True))
    key = tidy if _is_alphabet(set(map(tidy, counts))) or is_genotype(counts) else fold
    spellings: dict[str, list[str]] = defaultdict(list)
    for cell in sorted(counts):
        spellings[key(cell)].append(cell)

    name_of: dict[str, str] = {}
    notes = []
    for same in spellings.values():
        votes: Counter[str] = Counter()
        for cell in same:
            votes[tidy(cell)] += counts[cell]
        _, name = max((count, spelling) for spelling, count in votes.items())
        name_of.update(dict.fromkeys(same, name))
        if others := [cell for cell in same if cell != name]:
            rows = sum(counts[cell] for cell in others)
            what = f"{role} {listing(map(repr, others))} ({rows:,} of the examples)"
            notes.append(Note(what, f"read as {name!r}"))

    names = tuple(sorted(set(name_of.values())))
    if by_value and all(map(_PLAIN_NUMBER.fullmatch, names)):
        names = tuple(sorted(names, key=Decimal))
    index = {name: number for number, name in enumerate(names)}
    return np.array([index[name_of[cell]] for cell in cells], dtype=np.int64)[codes], names, notes


def is_genotype(spellings: Collection[str]) -> bool:
    """Whether they are pairs that only case tells apart, such as `AA`, `Aa` and `aa`."""
    names = {tidy(name) for name in spellings} - {"", "?", "NA"}
    paired = all(re.fullmatch(r"(?:([a-z])[/|]?\1)+", name.lower()) for name in names)
    return paired and len(set(map(fold, names))) < len(names)


def _is_alphabet(names: set[str]) -> bool:
    """In character recognition `A` and `a` are two classes; `Y`, `y`, `N` and `n` are not four."""
    return sum(len(name) == 1 and name.isupper() and name.lower() in names for name in names) > 2


def unknown_name(key: str, name: str, valid: Sequence[str]) -> InputError:
    folded = {choice.casefold(): choice for choice in valid}
    nearest = folded[difflib.get_close_matches(name.casefold(), folded, n=1, cutoff=0)[0]]
    listed = ", ".join(valid[:12]) + (f" and {len(valid) - 12:,} more" if len(valid) > 12 else "")
    return InputError(
        f"{key}: there is no {name!r}. Did you mean {nearest!r}? There are: {listed}."
    )
