"""Numbers and users' names as they are shown: the same in every format, and safe in Markdown."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence

from adame.core.intervals import RANKING, Interval

NONE = "–"
SMOKE = "SMOKE RUN, not a result"

_REORDERING = frozenset("\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069\ufffe\uffff")
_SPELT = {"rmse": "RMSE", "mae": "MAE", "r2": "R²", "auroc": "AUROC"}
_SPELT |= {"flagged": "flagged share", "missed": "missed share"}
# An underscore inside a word means nothing in Markdown, so art_painting stays as it is.
_SPECIAL = re.compile(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def title(measure: str, positive: str | None = None) -> str:
    """A measure's name, as it stands within a sentence, with the class that it is about."""
    if positive is not None and measure in (*RANKING, "precision"):
        return f"{title(measure)} for {positive}"
    if measure.startswith("recall/"):
        return measure.replace("/", " of ", 1)
    words = measure.replace("worst_class", "worst-class").split("_")
    return " ".join(_SPELT.get(word, word) for word in words)


def covered(measure: str) -> str:
    """What a certificate holds for. Pooled, a balanced figure can pass every domain's own."""
    return "each of these domains" if "balanced" in measure else "any mixture of these domains"


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def visible(text: str) -> str:
    """Spell out each character that would break a line, steer a terminal or reorder figures."""
    return "".join(
        ascii(c)[1:-1]
        if c in _REORDERING or unicodedata.category(c) in ("Cc", "Cs", "Zl", "Zp")
        else c
        for c in text
    )


def shortened(text: str, most: int) -> str:
    """Cut from the middle, because long names tend to differ at their ends."""
    if len(text) <= most:
        return text
    head = most // 2
    return f"{text[:head]}…{text[len(text) - (most - head - 1) :]}"


def plus_minus(mean: float, std: float | None = None, scale: float = 1, digits: int = 3) -> str:
    size = abs(mean * scale)
    form = ".2e" if 0 < size < 0.001 else f".{digits if size < 1000 else 0}f"
    return f"{mean * scale:{form}}" + ("" if std is None else f" ± {std * scale:{form}}")


def upper_limit(limit: float | None) -> str:
    """Rounded up, so that it is still a bound."""
    return "withheld" if limit is None else f"{math.ceil(round(limit * 1000, 6)) / 1000:.3f}"


def interval(found: Interval) -> str:
    mean, low, high = (_signed(value) for value in (found.mean, found.low, found.high))
    return f"{mean} [{low}, {high}]"


def _signed(value: float) -> str:
    return "0.000" if abs(value) < 1e-12 else f"{value:+.{3 if abs(value) < 1000 else 0}f}"


def escaped(text: str) -> str:
    return _SPECIAL.sub(r"\\\g<0>", visible(text)).translate(_ENTITIES)


def grid(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Of cells that are Markdown already. All but the first column are set right."""
    first, *lines = (f"| {' | '.join(row)} |" for row in (header, *rows))
    return "\n".join([first, "|:--|" + "--:|" * (len(header) - 1), *lines])
