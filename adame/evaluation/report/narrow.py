"""Fits a block to the width of a terminal, without cutting a figure or wrapping a line."""

from collections.abc import Callable
from typing import TypeAlias

from rich.cells import cell_len

from adame.evaluation.display import shortened
from adame.evaluation.report.blocks import Block

Columns: TypeAlias = dict[int, list[str]]
"""Each column's heading and cells, by its place in the block."""

_GAP = 2
_WIDEST_NAME = 32
_BRIEF = {"average": "avg.", "certificate": "cert.", "worst, as published": "published"}


def fitted(block: Block, width: int, escape: Callable[[str], str]) -> Columns:
    """The fullest form of the block that fits.

    First the headings are shortened, then only the worst figure keeps its deviation, and then the
    domains are left to the report.
    """
    by_column = zip(block.header, *(line.cells for line in block.lines), strict=True)
    full = {
        place: [escape(shortened(cell, _WIDEST_NAME)) for cell in cells]
        for place, cells in enumerate(by_column)
    }
    brief = {
        place: [heading if place in block.domain_columns else _BRIEF.get(heading, heading), *cells]
        for place, (heading, *cells) in full.items()
    }
    bare = {
        place: cells if place < 2 else [cells[0], *(cell.partition(" ± ")[0] for cell in cells[1:])]
        for place, cells in brief.items()
    }
    forms = [full, brief, bare]
    forms += [{k: form[k] for k in form if k not in block.domain_columns} for form in forms]
    return next((form for form in forms if _width(form) <= width), forms[-1])


def _width(columns: Columns) -> int:
    return sum(max(map(cell_len, cells)) + _GAP for cells in columns.values()) - _GAP
