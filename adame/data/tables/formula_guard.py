"""Keeps a spreadsheet from running users' text as a formula when it opens a CSV of ours."""

import re

_HARMLESS = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?|[-+/]+")
_FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")


def safe_cell(text: str) -> str:
    """Put an apostrophe before text that could start a formula. Numbers and bare signs stay."""
    risky = text.startswith(("\t", "\r", "\n")) or text.lstrip().startswith(_FORMULA_STARTS)
    return f"'{text}" if risky and not _HARMLESS.fullmatch(text) else text
