"""MNIST, MNIST-M and SVHN: our reconstruction of the domains of the paper's digit tasks."""

import io
import tarfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from adame.data.examples import Examples
from adame.data.sources.builtin import Part, assemble
from adame.data.sources.digits import CLASSES
from adame.data.sources.fetch import Remote, fetch_all
from adame.data.sources.idx import read_split
from adame.data.sources.registry import Request, load_files

_MNIST = "https://ossci-datasets.s3.amazonaws.com/mnist"
FILES = (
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


def load(request: Request) -> Examples:
    if request.params.path is not None:
        return load_files(request)
    folder = fetch_all(FILES, request)
    # MNIST-M is made from MNIST. Taking them from opposite splits shares no handwriting.
    mnist, svhn = Part("mnist", "", *read_split(folder, "t10k")), _svhn(folder)
    examples = assemble([mnist, _mnist_m(folder), svhn], CLASSES)
    # The crops of one house number are neighbours and overlap, but the file does not say where
    # a number ends. Runs of crops keep nearly all of them together.
    start = len(examples) - len(svhn.labels)
    runs = start + np.arange(len(svhn.labels)) // _SVHN_GROUP
    return replace(examples, groups=np.concatenate([examples.groups[:start], runs]))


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
