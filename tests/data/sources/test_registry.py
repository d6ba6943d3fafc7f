from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from adame.data.images.decoding import open_image
from adame.data.selection import cap_domains, keep_named, smoke_sample
from adame.data.sources.registry import DataParams
from adame.data.splits.splitting import SplitParams, make_partition
from adame.errors import InputError
from adame.testing import check_source
from tests.data.made_examples import load, make_examples, modules_after


@pytest.fixture
def root(tmp_path):
    rows = [f"{row},{'abc'[row % 3]},{('north', 'south')[row % 2]}" for row in range(60)]
    (tmp_path / "data.csv").write_text("\n".join(["x,label,domain", *rows]))
    return tmp_path


@pytest.fixture
def large():
    rng = np.random.default_rng(0)
    groups = rng.integers(3_000, size=9_000)
    splits = np.array(["train", "train", "train", "val", "test"])[groups % 5]
    return make_examples(groups % 3, rng.choice(3, 9_000, p=[0.9, 0.09, 0.01]), groups, splits)


def test_params_and_fingerprints_need_only_numpy():
    modules = modules_after("import adame.data.sources.fingerprint, adame.data.splits.splitting")
    assert not modules & {"scipy", "pandas", "pyarrow", "PIL", "sklearn", "torch", "requests"}


def test_the_default_digits_are_three_domains_with_mnist_divided_between_two():
    examples = check_source("digits")
    assert examples.domain_names == ("mnist", "mnist-blend", "optdigits")
    assert np.bincount(examples.domains).tolist() == [2_000, 3_000, 1_797]
    assert examples.class_names == tuple("0123456789")
    pixels = np.stack([open_image(item) for item in examples.inputs.items])
    assert pixels.shape[1:] == (32, 32, 3)
    assert np.bincount(examples.labels[examples.domains < 2]).tolist() == [500] * 10
    for domain in (0, 2):
        images, labels = (
            pixels[examples.domains == domain],
            examples.labels[examples.domains == domain],
        )
        ink = [images[labels == label].mean() for label in range(10)]
        assert ink[1] < ink[8]


def test_a_path_starts_from_the_project_or_from_home(root, monkeypatch):
    monkeypatch.setenv("HOME", str(root))
    digests = {
        load(root, source="files", path="data.csv").digest,
        load(root / "elsewhere", source="files", path="~/data.csv").digest,
        load(root, source="digits", path=str(root / "data.csv")).digest,
    }
    assert len(digests) == 1


def test_notes_on_skipped_images_do_not_say_where_the_project_lies(tmp_path):
    Image.new("L", (4, 4)).save(tmp_path / "a.png")
    (tmp_path / "t.csv").write_text("image,label,domain\na.png,x,d\na.png,y,d\nlost.png,y,d")
    (note,) = load(tmp_path, path="t.csv", skip_unreadable=True).skipped
    assert "lost.png" in note.what and str(tmp_path) not in note.what


def test_named_classes_and_domains_are_kept_and_renumbered(root):
    examples = load(root, path="data.csv", classes=("c", "a"), domains=("south",))
    assert (examples.class_names, examples.domain_names) == (("a", "c"), ("south",))
    kept = [row for row in range(60) if row % 2 == 1 and row % 3 != 1]
    assert examples.inputs.frame["x"].tolist() == kept
    assert examples.labels.tolist() == [row % 3 // 2 for row in kept]
    assert not examples.domains.any()


def test_a_filter_on_domains_keeps_a_benchmarks_class_indices():
    examples = make_examples([0, 0, 1, 1], [0, 1, 1, 2], official_splits=True)
    assert keep_named(examples, None, ["d1"]).labels.tolist() == [1, 2]


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"domains": ("Suoth",)}, "data.domains.*Did you mean 'south'"),
        ({"classes": ("a",)}, "only the class 'a'"),
        ({"classes": ()}, "data.classes is empty"),
        ({"source": "file"}, "data.source.*Did you mean 'files'"),
        ({"source": "files", "path": None}, "data.path is not set"),
        ({"path": "date.csv"}, "date.csv does not exist"),
    ],
)
def test_bad_params_name_the_cause(root, params, message):
    with pytest.raises(InputError, match=message):
        load(root, **{"path": "data.csv"} | params)


def test_a_mirror_may_hold_no_password_and_a_checksum_must_be_one():
    with pytest.raises(InputError, match="netrc"):
        DataParams(mirror="http://me:word@127.0.0.1/fmow.tar.gz")
    with pytest.raises(InputError, match="64 hex digits"):
        DataParams(checksum="abc")


def test_a_cap_keeps_groups_whole_and_splits_in_proportion(large):
    capped = cap_domains(large, 500)
    assert all(470 < size <= 500 for size in np.bincount(capped.domains))
    assert Counter(capped.splits)["train"] / len(capped) == pytest.approx(0.6, abs=0.03)
    kept = np.isin(large.inputs.digests, capped.inputs.digests)
    assert not set(large.groups[kept]) & set(large.groups[~kept])


def test_a_cap_looks_at_no_label(large):
    relabelled = replace(large, labels=large.labels[::-1])
    assert cap_domains(relabelled, 500).inputs.digest == cap_domains(large, 500).inputs.digest
    assert len(cap_domains(large, 9_000)) == 9_000


@pytest.mark.parametrize("scheme", ["crossfit", "holdout", "train"])
def test_a_smoke_sample_keeps_every_split_domain_and_class_workable(large, scheme):
    sample = smoke_sample(large)
    assert 200 <= len(sample) <= 600
    assert len(set(zip(sample.splits, sample.domains, strict=True))) == 9
    partition = make_partition(sample, SplitParams(scheme=scheme, folds=5), 0)
    assert set(partition.labels[partition.rows_trained(0)]) == {0, 1, 2}


def test_a_smoke_sample_looks_at_no_evaluated_label(large):
    relabelled = replace(large, labels=np.where(large.splits == "train", large.labels, 0))
    assert smoke_sample(relabelled).inputs.digest == smoke_sample(large).inputs.digest


def test_a_smoke_sample_of_very_many_domains_stays_small():
    rows = np.arange(50_000)
    sample = smoke_sample(make_examples(rows % 1_000, rows // 1_000 % 4))
    assert len(sample) <= 600
    assert len(make_partition(sample, SplitParams(), 0).domain_names) == 8
