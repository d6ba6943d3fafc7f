"""Users' text, and tables of it, in Markdown: for `table.md`, MLflow's pages and model cards."""

import re
from collections.abc import Iterable, Sequence

from adame.evaluation.display import visible

# An underscore inside a word means nothing in Markdown, so art_painting stays as it is.
_SPECIAL = re.compile(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def escaped(text: str) -> str:
    return _SPECIAL.sub(r"\\\g<0>", visible(text)).translate(_ENTITIES)


def grid(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Of cells that are Markdown already. All but the first column are set right."""
    first, *lines = (f"| {' | '.join(row)} |" for row in (header, *rows))
    return "\n".join([first, "|:--|" + "--:|" * (len(header) - 1), *lines])
