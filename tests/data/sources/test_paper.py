import gzip
import hashlib
import io
import tarfile
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.io import savemat

from adame.data.images.decoding import open_image
from adame.data.sources import paper
from adame.data.sources.fetch import Remote
from adame.errors import AdameError, InputError
from tests.data.loopback import serve
from tests.data.made_examples import load

LABELS = np.arange(40, dtype=np.uint8) % 10


@pytest.fixture(autouse=True)
def data_home(tmp_path, monkeypatch):
    monkeypatch.setenv("ADAME_DATA_HOME", str(tmp_path / "home"))


def shades(*shape):
    """Images in which every pixel is ten times the label."""
    return np.ones((40, *shape), np.uint8) * (10 * LABELS).reshape(-1, *[1] * len(shape))


def idx_files(*prefixes):
    def encode(array):
        header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
        return gzip.compress(header + array.tobytes())

    parts = {"images-idx3": shades(28, 28), "labels-idx1": LABELS}
    return {f"{p}-{part}-ubyte.gz": encode(a) for p in prefixes for part, a in parts.items()}


def download(listed, source, files, root, monkeypatch):
    """Load a source from a mirror, with the checksums of these files for the real ones."""
    with serve(files) as site:
        remotes = [
            Remote(f"{site.url}/{r.name}", f"sha256:{hashlib.sha256(files[r.name]).hexdigest()}")
            for r in getattr(paper, listed)
        ]
        monkeypatch.setattr(paper, listed, remotes)
        return load(root, source=source, mirror=site.url)


def shown_labels(examples):
    return [open_image(item).getpixel((3, 3))[0] // 10 for item in examples.inputs.items]


def test_checksums_are_those_of_torchvision():
    from torchvision.datasets import MNIST, SVHN, FashionMNIST

    def pairs(remotes):
        return {(remote.name, remote.checksum.removeprefix("md5:")) for remote in remotes}

    assert pairs(paper.FASHION_FILES) == set(FashionMNIST.resources)
    assert pairs(paper.DIGIT_FILES[:3]) == {*MNIST.resources[2:], (*SVHN.split_list["test"][1:],)}


def test_digits_are_built_from_the_publishers_three_formats(tmp_path, monkeypatch):
    svhn, tensors, archive = io.BytesIO(), io.BytesIO(), io.BytesIO()
    ten_for_zero = np.where(LABELS == 0, 10, LABELS)[:, None]
    savemat(svhn, {"X": np.moveaxis(shades(32, 32, 3), 0, 3), "y": ten_for_zero})
    content = (torch.tensor(shades(28, 28, 3)), torch.tensor(LABELS).long())
    torch.save(content, tensors, _use_new_zipfile_serialization=False)
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        member = tarfile.TarInfo("mnist_m_train.pt")
        member.size = tensors.tell()
        tar.addfile(member, io.BytesIO(tensors.getvalue()))
    files = idx_files("t10k")
    files |= {"test_32x32.mat": svhn.getvalue(), "mnist_m_train.pt.tar.gz": archive.getvalue()}

    examples = download("DIGIT_FILES", "paper-digits", files, tmp_path, monkeypatch)
    assert examples.domain_names == ("mnist", "mnist-m", "svhn")
    assert examples.labels.tolist() == shown_labels(examples) == LABELS.tolist() * 3
    assert [len(set(examples.groups[examples.domains == k])) for k in range(3)] == [40, 40, 2]


def test_fashion_pairs_garments_and_keeps_the_official_split(tmp_path, monkeypatch):
    files = idx_files("train", "t10k")
    examples = download("FASHION_FILES", "paper-fashion", files, tmp_path, monkeypatch)
    found = {
        (examples.domain_names[domain], examples.class_names[label]): garment
        for domain, label, garment in zip(
            examples.domains, examples.labels, shown_labels(examples), strict=True
        )
    }
    assert found == {
        ("tops", "light"): 0,
        ("tops", "heavy"): 6,
        ("outerwear", "light"): 2,
        ("outerwear", "heavy"): 4,
        ("footwear", "light"): 7,
        ("footwear", "heavy"): 9,
    }
    assert Counter(examples.splits) == {"train": 24, "test": 24}


def test_a_mirror_with_other_files_is_refused(tmp_path):
    with serve(idx_files("train", "t10k")) as site, pytest.raises(AdameError, match="checksum"):
        load(tmp_path, source="paper-fashion", mirror=site.url)


def test_a_missing_or_cut_idx_file_is_named(tmp_path):
    for name, content in idx_files("train").items():
        (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match="has no t10k-images"):
        load(tmp_path, source="paper-fashion", path=".")
    (tmp_path / "train-labels-idx1-ubyte.gz").write_bytes(content[:-9])
    with pytest.raises(InputError, match=r"train-labels.* is not a whole idx file"):
        load(tmp_path, source="paper-fashion", path=".")


def test_debians_fashion_mnist_is_read(tmp_path):
    folder = Path("/usr/share/datasets/fashion-mnist")
    if not folder.is_dir():
        pytest.skip("the package dataset-fashion-mnist is not installed")
    examples = load(tmp_path, source="paper-fashion", path=str(folder))
    assert Counter(examples.splits) == {"train": 36_000, "test": 6_000}
    assert np.bincount(2 * examples.domains + examples.labels).tolist() == [7_000] * 6


def test_sentiment_says_which_file_to_supply(tmp_path):
    with pytest.raises(InputError, match=r"`text`, `label`.*data\.path"):
        load(tmp_path, source="paper-sentiment")


def test_the_real_tables_are_read_and_filtered(tmp_path, shared_data):
    path = str(shared_data / "sentiment.parquet")
    reviews = load(tmp_path, source="paper-sentiment", path=path, domains=("dvd", "books"))
    assert reviews.domain_names == ("books", "dvd") and len(reviews) == 4_000
    path = str(shared_data / "digits.parquet")
    digits = load(tmp_path, source="paper-digits", path=path, classes=("4", "9"))
    assert digits.class_names == ("4", "9")
    assert digits.domain_names == ("mnist", "mnist-m", "svhn")
