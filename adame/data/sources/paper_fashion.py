"""Fashion-MNIST as three domains. The paper does not name its own, so these are our choice."""

import numpy as np

from adame.data.examples import Examples
from adame.data.sources.builtin import Part, assemble
from adame.data.sources.fetch import Remote, fetch_all
from adame.data.sources.idx import read_split
from adame.data.sources.locations import locate_existing
from adame.data.sources.registry import Request, load_files

CLASSES = ("light", "heavy")
PAIRS = {
    "tops": (0, 6),  # T-shirt, shirt
    "outerwear": (2, 4),  # pullover, coat
    "footwear": (7, 9),  # sneaker, ankle boot
}
"""Each domain is two garments that look alike, as Fashion-MNIST's labels: the lighter one first."""

_HOME = "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com"
FILES = (  # as torchvision lists them
    Remote(f"{_HOME}/train-images-idx3-ubyte.gz", "md5:8d4fb7e6c68d591d4c3dfef9ec88bf0d"),
    Remote(f"{_HOME}/train-labels-idx1-ubyte.gz", "md5:25c81989df183df01b3e8a0aad5dffbe"),
    Remote(f"{_HOME}/t10k-images-idx3-ubyte.gz", "md5:bef4ecab320f06d8554ea6380940ec79"),
    Remote(f"{_HOME}/t10k-labels-idx1-ubyte.gz", "md5:bb300cfdad3c16e7a12a480ee83cd310"),
)


def load(request: Request) -> Examples:
    if request.params.path is None:
        folder = fetch_all(FILES, request)
    elif not (folder := locate_existing(request.params.path, request.root)).is_dir():
        return load_files(request)
    parts = []
    for split, prefix in (("train", "train"), ("test", "t10k")):
        images, garments = read_split(folder, prefix)
        for domain, (light, heavy) in PAIRS.items():
            rows = np.isin(garments, (light, heavy))
            parts.append(Part(domain, split, images[rows], (garments[rows] == heavy).astype(int)))
    return assemble(parts, CLASSES)
