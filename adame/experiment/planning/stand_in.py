"""Made-up examples in the shape of a WILDS data set, to plan with before its long download."""

import io

import numpy as np
from PIL import Image

from adame.data.examples import Examples
from adame.data.inputs import Images, Texts
from adame.data.selection import cap_domains, smoke_sample
from adame.data.sources.wilds.catalog import find_benchmark
from adame.experiment.params.sections import Params


def _alike(field: str, domains: int, rows: int) -> dict[str, int]:
    return {f"{field}-{number}": rows // domains for number in range(domains)}


_REGIONS = {"Asia": 17_800, "Europe": 34_800, "Africa": 1600, "Americas": 21_000, "Oceania": 1600}
# Round figures: training rows by domain, evaluated rows, classes, an image's side in pixels or a
# text's words, and the archive's gigabytes.
_SHAPES = {
    "fmow": (_REGIONS, 65_000, 62, 224, 53.9),
    "camelyon17": (_alike("hospital", 3, 302_000), 154_000, 2, 96, 10.7),
    "iwildcam": (_alike("location", 243, 130_000), 73_000, 182, 560, 12.0),
    "waterbirds": ({"land": 3550, "water": 1250}, 7000, 2, 430, 0.5),
    "celebA": ({"not male": 94_500, "male": 68_300}, 40_000, 2, 200, 1.3),
    "amazon": (_alike("user", 1252, 245_500), 294_000, 5, 200, 2.0),
}


def stand_in(params: Params) -> tuple[Examples, int]:
    """The examples, and the bytes that the real ones take to download."""
    benchmark, rng = find_benchmark(params.data.dataset), np.random.default_rng(0)
    training, evaluated, classes, length, gigabytes = _SHAPES[benchmark.name]
    trained = np.repeat(np.arange(len(training)), list(training.values()))
    count = len(trained) + evaluated
    digests, file = np.arange(count).astype("S32"), io.BytesIO()
    pixels = rng.integers(96, 160, (length, length, 3), np.uint8)
    Image.fromarray(pixels).save(file, "PNG" if length <= 224 else "JPEG")
    images, texts = [file.getvalue()] * count, ["a good story " * (length // 3)] * count
    examples = Examples(
        inputs=Texts(digests, texts) if benchmark.images is None else Images(digests, images),
        labels=rng.integers(classes, size=count),
        domains=np.concatenate([trained, rng.choice(trained, evaluated)]),
        groups=np.arange(count),
        splits=np.repeat(["train", "test"], [len(trained), evaluated]),
        class_names=tuple(map(str, range(classes))),
        domain_names=tuple(training),
        official_splits=True,
    )
    if params.data.max_per_domain is not None:
        examples = cap_domains(examples, params.data.max_per_domain)
    return smoke_sample(examples) if params.smoke else examples, round(gigabytes * 1e9)
