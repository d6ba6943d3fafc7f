"""The paper's data: digits, Fashion-MNIST and product reviews."""

import gzip
import io
import tarfile
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from adame.data.examples import Examples
from adame.data.sources.digits import CLASSES, Part, assemble
from adame.data.sources.fetch import Remote, fetch_all
from adame.data.sources.locations import locate_existing
from adame.data.sources.registry import Request, load_files
from adame.errors import InputError

_MNIST = "https://ossci-datasets.s3.amazonaws.com/mnist"
DIGIT_FILES = (
    # As torchvision lists them.
    Remote(f"{_MNIST}/t10k-images-idx3-ubyte.gz", "md5:9fb629c4189551a2d022fa330f9573f3"),
    Remote(f"{_MNIST}/t10k-labels-idx1-ubyte.gz", "md5:ec29112dd5afa0611ce80d1b7f02629c"),
    Remote(
        "http://ufldl.stanford.edu/housenumbers/test_32x32.mat",
        "md5:eb5a983be6a315427106f1b164d9cef3",
    ),
    # A third party's copy, with the checksum that the stable-datasets package lists for it.
    Remote(
        "https://github.com/liyxi/mnist-m/releases/download/data/mnist_m_train.pt.tar.gz",
        "sha256:69c983f2d2f9b0280efc691f8252576b18bf6e5dee5279dbf43109a023d151de",
    ),
)

_ROWS = 10_000  # of each domain, as many as MNIST's test set has
_SVHN_GROUP = 20
_UNSIGNED_BYTES = b"\0\0\x08"  # starts an idx file

PAIRS = {
    "tops": (0, 6),  # T-shirt, shirt
    "outerwear": (2, 4),  # pullover, coat
    "footwear": (7, 9),  # sneaker, ankle boot
}
"""Each domain is two garments that look alike, as Fashion-MNIST's labels: the lighter one first."""

_FASHION = "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com"
FASHION_FILES = (  # as torchvision lists them
    Remote(f"{_FASHION}/train-images-idx3-ubyte.gz", "md5:8d4fb7e6c68d591d4c3dfef9ec88bf0d"),
    Remote(f"{_FASHION}/train-labels-idx1-ubyte.gz", "md5:25c81989df183df01b3e8a0aad5dffbe"),
    Remote(f"{_FASHION}/t10k-images-idx3-ubyte.gz", "md5:bef4ecab320f06d8554ea6380940ec79"),
    Remote(f"{_FASHION}/t10k-labels-idx1-ubyte.gz", "md5:bb300cfdad3c16e7a12a480ee83cd310"),
)


def digits(request: Request) -> Examples:
    """MNIST, MNIST-M and SVHN: our reconstruction of the paper's domains."""
    if request.params.path is not None:
        return load_files(request)
    folder = fetch_all(DIGIT_FILES, request)
    # MNIST-M is made from MNIST. Taking them from opposite splits shares no handwriting.
    mnist, svhn = Part("mnist", "", *_read_split(folder, "t10k")), _svhn(folder)
    examples = assemble([mnist, _mnist_m(folder), svhn], CLASSES)
    # The crops of one house number are neighbours and overlap, but the file does not say where
    # a number ends. Runs of crops keep nearly all of them together.
    start = len(examples) - len(svhn.labels)
    runs = start + np.arange(len(svhn.labels)) // _SVHN_GROUP
    return replace(examples, groups=np.concatenate([examples.groups[:start], runs]))


def fashion(request: Request) -> Examples:
    """The paper does not name its three domains, so these are our choice."""
    if request.params.path is None:
        folder = fetch_all(FASHION_FILES, request)
    elif not (folder := locate_existing(request.params.path, request.root)).is_dir():
        return load_files(request)
    parts = []
    for split, prefix in (("train", "train"), ("test", "t10k")):
        images, garments = _read_split(folder, prefix)
        for domain, (light, heavy) in PAIRS.items():
            rows = np.isin(garments, (light, heavy))
            parts.append(Part(domain, split, images[rows], (garments[rows] == heavy).astype(int)))
    return assemble(parts, ("light", "heavy"))


def sentiment(request: Request) -> Examples:
    if request.params.path is None:
        raise InputError(
            "The reviews are not downloaded for you, because we know of no published checksum for "
            "them. Get the unprocessed reviews of the Multi-Domain Sentiment Dataset (Blitzer, "
            "Dredze and Pereira, 2007), and write them as one CSV or Parquet table with the "
            "columns `text`, `label` (positive or negative) and `domain` (books, dvd, electronics, "
            "kitchen); `group` and `split` are optional. Then: adame run --set data.path=TABLE"
        )
    return load_files(request)


def _svhn(folder: Path) -> Part:
    from scipy.io import loadmat

    content = loadmat(folder / "test_32x32.mat")
    labels = content["y"].ravel()[:_ROWS] % 10  # SVHN calls zero ten
    return Part("svhn", "", np.moveaxis(content["X"], 3, 0)[:_ROWS], labels)


def _mnist_m(folder: Path) -> Part:
    import torch

    with tarfile.open(folder / "mnist_m_train.pt.tar.gz") as archive:
        member = archive.extractfile("mnist_m_train.pt")
        assert member is not None  # the checksum fixes what the archive holds
        images, labels = torch.load(io.BytesIO(member.read()), weights_only=True)
    return Part("mnist-m", "", images[:_ROWS].numpy(), labels[:_ROWS].numpy())


def _read_split(folder: Path, prefix: str) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    """The images, (n, height, width), and labels, (n,), whose files start with `prefix`."""
    images = _read_idx(folder / f"{prefix}-images-idx3-ubyte", dimensions=3)
    labels = _read_idx(folder / f"{prefix}-labels-idx1-ubyte", dimensions=1)
    if len(images) != len(labels):
        raise InputError(
            f"{folder}: the {prefix} files hold {len(images):,} images but {len(labels):,} labels. "
            "Copy them again."
        )
    return images, labels


def _read_idx(plain: Path, dimensions: int) -> NDArray[np.uint8]:
    path = plain if plain.is_file() else plain.with_suffix(".gz")
    if not path.is_file():
        raise InputError(
            f"{path.parent} has no {path.name}. Set data.path to the folder of the four idx files."
        )
    try:
        content = path.read_bytes()
        if content.startswith(b"\x1f\x8b"):
            content = gzip.decompress(content)
        if content[:4] != _UNSIGNED_BYTES + bytes([dimensions]):
            raise ValueError("its header is wrong")
        shape = np.frombuffer(content, ">u4", count=dimensions, offset=4)
        return np.frombuffer(content, np.uint8, offset=4 + 4 * dimensions).reshape(shape)
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise InputError(f"{path} is not a whole idx file ({error}). Copy it again.") from error
