"""The figures that the AdaME paper prints. They stand beside ours, and are never among our rows."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

from ruamel.yaml import YAML


@dataclass(frozen=True)
class Printed:
    mean: float
    std: float
    text: str
    """With the digits that the paper gives."""


@dataclass(frozen=True)
class PublishedRow:
    name: str
    method: str | None
    """Our method that answers to it."""
    split: str
    figures: dict[str, Printed]


@dataclass(frozen=True)
class Published:
    source: str
    unit: Literal["error", "accuracy (%)"]
    note: str
    rows: list[PublishedRow]


@cache
def published_for(recipe: str) -> Published | None:
    """The block of the paper that a recipe rebuilds, by the start of its name."""
    for block in YAML(typ="safe").load(Path(__file__).with_suffix(".yaml")):
        if recipe.startswith(tuple(block["recipes"])):
            rows = [
                PublishedRow(name, method, split, _figures(block["columns"], cells))
                for name, method, split, *cells in block["rows"]
            ]
            return Published(block["source"], block["unit"], block["note"], rows)
    return None


def _figures(columns: list[str], cells: list[str]) -> dict[str, Printed]:
    pairs = ((*cell.split(" ± "), cell) for cell in cells)
    printed = (Printed(float(mean), float(std), text) for mean, std, text in pairs)
    return dict(zip(columns, printed, strict=True))
