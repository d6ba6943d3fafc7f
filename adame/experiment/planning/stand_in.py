"""Made-up examples in the shape of a WILDS data set, to plan with before its long download."""

import io
from dataclasses import dataclass

import numpy as np
from PIL import Image

from adame.data.examples import Examples
from adame.data.images.sequences import Selected
from adame.data.inputs import Images, Inputs, Texts
from adame.data.sources.wilds.catalog import Benchmark

_DISTINCT = 32


@dataclass(frozen=True)
class Shape:
    """Round figures, which are good for an estimate and for nothing else."""

    training: dict[str, int]
    """Rows by domain."""
    evaluated: int
    classes: int
    length: int
    """The side of an image in pixels, or the words of a text."""
    gigabytes: float
    """Of the archive, which takes about as much again when it is unpacked."""


def _alike(field: str, domains: int, rows: int) -> dict[str, int]:
    return {f"{field}-{number}": rows // domains for number in range(domains)}


_REGIONS = {"Asia": 17_800, "Europe": 34_800, "Africa": 1600, "Americas": 21_000, "Oceania": 1600}
SHAPES = {
    "fmow": Shape(_REGIONS, 65_000, 62, 224, 53.9),
    "camelyon17": Shape(_alike("hospital", 3, 302_000), 154_000, 2, 96, 10.7),
    "iwildcam": Shape(_alike("location", 243, 130_000), 73_000, 182, 560, 12.0),
    "waterbirds": Shape({"land": 3550, "water": 1250}, 7000, 2, 430, 0.5),
    "celebA": Shape({"not male": 94_500, "male": 68_300}, 40_000, 2, 200, 1.3),
    "amazon": Shape(_alike("user", 1252, 245_500), 294_000, 5, 200, 2.0),
}


def stand_in(benchmark: Benchmark) -> Examples:
    shape, rng = SHAPES[benchmark.name], np.random.default_rng(0)
    trained = np.repeat(np.arange(len(shape.training)), list(shape.training.values()))
    count = len(trained) + shape.evaluated
    return Examples(
        inputs=_inputs(benchmark, shape.length, count, rng),
        labels=rng.integers(shape.classes, size=count),
        domains=np.concatenate([trained, rng.choice(trained, shape.evaluated)]),
        groups=np.arange(count),
        splits=np.repeat(["train", "test"], [len(trained), shape.evaluated]),
        class_names=tuple(map(str, range(shape.classes))),
        domain_names=tuple(shape.training),
        official_splits=True,
    )


def _inputs(benchmark: Benchmark, length: int, count: int, rng: np.random.Generator) -> Inputs:
    digests, picks = np.arange(count).astype("S32"), rng.integers(_DISTINCT, size=count)
    if benchmark.images is None:
        words = ["this", "book", "was", "not", "a", "good", "story", "and", "I", "liked", "it"]
        sizes = 1 + rng.exponential(length, _DISTINCT).astype(int)
        return Texts(digests, Selected([" ".join(rng.choice(words, n)) for n in sizes], picks))
    files = []
    for _ in range(_DISTINCT):
        file, pixels = io.BytesIO(), rng.integers(96, 160, (length, length, 3), np.uint8)
        Image.fromarray(pixels).save(file, "PNG" if length <= 224 else "JPEG")
        files.append(file.getvalue())
    return Images(digests, Selected(files, picks))
