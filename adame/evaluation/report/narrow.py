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
_BRIEF = {
    "uniform": "unif.",
    "average": "avg.",
    "certificate": "cert.",
    "worst, as published": "published",
}


def fitted(block: Block, width: int, escape: Callable[[str], str]) -> list[Columns]:
    """One table if that can be had, with short headings and fewer deviations if need be.

    Otherwise the domains get tables of their own, each with the first column again.
    """
    cells = zip(block.header, *(line.cells for line in block.lines), strict=True)
    full = {k: [escape(shortened(c, _WIDEST_NAME)) for c in own] for k, own in enumerate(cells)}
    brief = {
        k: [heading if k in block.domain_columns else _BRIEF.get(heading, heading), *rest]
        for k, (heading, *rest) in full.items()
    }
    bare = dict(brief)
    if block.kind != "official":
        for k in (k for k in brief if k and block.header[k] != "worst"):
            bare[k] = [brief[k][0], *(cell.partition(" ± ")[0] for cell in brief[k][1:])]

    def fit(places: list[int]) -> list[Columns]:
        for cells in (full, brief, bare):
            if _width(columns := {k: cells[k] for k in places}) <= width:
                return [columns]
        return _wrapped(columns, width)

    whole = fit(list(full))
    if len(whole) == 1 or not block.domain_columns:
        return whole
    overall = [k for k in full if k not in block.domain_columns]
    return [*fit(overall), *fit([0, *block.domain_columns])]


def _width(columns: Columns) -> int:
    return sum(max(map(cell_len, cells)) + _GAP for cells in columns.values()) - _GAP


def _wrapped(columns: Columns, width: int) -> list[Columns]:
    parts = [{0: columns[0]}]
    for place, cells in list(columns.items())[1:]:
        if len(parts[-1]) > 1 and _width({**parts[-1], place: cells}) > width:
            parts.append({0: columns[0]})
        parts[-1][place] = cells
    return parts
