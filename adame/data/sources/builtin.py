"""Assembles the examples of a built-in source from its parts."""

import io
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from adame.core.arrays import Ints
from adame.data.examples import Examples
from adame.data.inputs import make_images


@dataclass(frozen=True, eq=False)
class Part:
    """The images that one domain gives to one split."""

    domain: str
    split: str
    pixels: NDArray[np.uint8]
    """(n, height, width) for grey images, or (n, height, width, 3)."""
    labels: Ints
    """(n,)"""


def assemble(parts: Sequence[Part], class_names: Sequence[str]) -> Examples:
    """The parts end to end, as PNG images. Each row is a group of its own."""
    images = [_png(pixels) for part in parts for pixels in part.pixels]
    sizes = [len(part.labels) for part in parts]
    names, domains = np.unique([part.domain for part in parts], return_inverse=True)
    return Examples(
        inputs=make_images(images),
        labels=np.concatenate([part.labels for part in parts]).astype(np.int64),
        domains=np.repeat(domains, sizes),
        groups=np.arange(len(images)),
        splits=np.repeat([part.split for part in parts], sizes),
        class_names=tuple(class_names),
        domain_names=tuple(names.tolist()),
    )


def _png(pixels: NDArray[np.uint8]) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, format="PNG", compress_level=1)
    return buffer.getvalue()
