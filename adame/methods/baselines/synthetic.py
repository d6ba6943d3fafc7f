"""Altered copies of training rows, for a teacher to label. A copy need not keep its class."""

import io
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from adame.arrays import Ints
from adame.data.images.decoding import open_image
from adame.data.inputs import Features, Inputs, Texts, make_images, make_texts
from adame.data.tables.features import make_features

_SWAPPED = 0.3  # of a row's cells
_SHIFT, _WARP = 0.08, 0.15  # of an image's side
_LARGEST = 512, 512  # pixels: copies stay in memory, and few models read more


def with_copies(inputs: Inputs, rows: Ints, domains: Ints, seed: int) -> Inputs:
    """All of `inputs`, and then a copy of each of `rows` mixed with another of its domain."""
    random, partners = np.random.default_rng(seed), np.empty_like(rows)
    shuffled = np.lexsort((random.random(len(rows)), domains))
    partners[np.argsort(domains, kind="stable")] = rows[shuffled]
    extended: Inputs = _extended(inputs, rows, partners, random)
    return replace(extended, schema=inputs.schema)


def _extended(inputs: Inputs, rows: Ints, partners: Ints, random: np.random.Generator) -> Any:
    if isinstance(inputs, Features):
        columns, index = {}, pd.RangeIndex(len(inputs) + len(rows))
        for name, cells in inputs.frame.items():
            taken = np.where(random.random(len(rows)) < _SWAPPED, partners, rows)
            columns[name] = pd.concat([cells, cells.iloc[taken]], ignore_index=True)
        parts = {name: _extended(one, rows, partners, random) for name, one in inputs.parts.items()}
        return make_features(pd.DataFrame(columns, index), parts)
    items: Any = inputs.items
    pairs = ((items[a], items[b]) for a, b in zip(rows.tolist(), partners.tolist(), strict=True))
    if isinstance(inputs, Texts):
        return make_texts([*items, *(_spliced(*pair, random) for pair in pairs)])
    return make_images([*items, *(_blended(*pair, random) for pair in pairs)])


def _spliced(first: str, second: str, random: np.random.Generator) -> str:
    """The start of one text and the end of the other."""
    start, end, share = first.split(" "), second.split(" "), random.random()
    return " ".join(start[: round(share * len(start)) or 1] + end[round(share * len(end)) :])


def _blended(first: bytes | Path, second: bytes | Path, random: np.random.Generator) -> bytes:
    """One image with some of the other showing through, shifted, turned and stretched."""
    image, file = open_image(first), io.BytesIO()
    image.thumbnail(_LARGEST)
    image = Image.blend(image, open_image(second).resize(image.size), random.random() ** 2 / 2)
    size, warp = np.array(image.size), np.eye(2) + random.uniform(-_WARP, _WARP, (2, 2))
    shift = size / 2 - warp @ size / 2 + size * random.uniform(-_SHIFT, _SHIFT, 2)
    affine = np.c_[warp, shift].ravel().tolist()
    moved = image.transform(
        image.size,
        Image.Transform.AFFINE,
        affine,
        Image.Resampling.BILINEAR,
        fillcolor=image.getpixel((0, 0)),
    )
    moved.save(file, "PNG", compress_level=1)
    return file.getvalue()
