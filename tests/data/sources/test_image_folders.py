import io
import pickle
import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from adame.data.schema import Columns
from adame.data.sources.files import read_examples
from adame.errors import InputError

FILES = ["art/cat/1.png", "art/dog/2.png", "photo/cat/3.png", "photo/dog/4.png"]


def png(seed, side=12):
    buffer = io.BytesIO()
    noise = np.random.default_rng(seed).integers(0, 255, (side, side, 3), dtype=np.uint8)
    Image.fromarray(noise).save(buffer, "PNG")
    return buffer.getvalue()


def write(root, names):
    for seed, name in enumerate(names):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(png(seed))
    return root


def read(path, **options):
    return read_examples(path, Columns(), **options)


@pytest.fixture
def clean(tmp_path):
    return read(write(tmp_path / "clean", FILES))


def test_folders_give_domains_and_classes(clean):
    assert (clean.domain_names, clean.class_names) == (("art", "photo"), ("cat", "dog"))
    assert (clean.domains.tolist(), clean.labels.tolist()) == ([0, 0, 1, 1], [0, 1, 0, 1])
    assert clean.skipped == ()


def test_clutter_changes_nothing_and_is_listed(tmp_path, clean):
    clutter = [
        *(".DS_Store", "art/cat/._1.png", "art/cat/Thumbs.db", "__MACOSX/art/cat/1.png"),
        *("art/.ipynb_checkpoints/1.png", "art/cat/notes.txt", "cover.png"),
    ]
    root = write(tmp_path / "messy", [*FILES[:3], "photo/dog/4.PNG", *clutter])
    (root / "art/bird").mkdir()
    (root / "photo").rename(tmp_path / "elsewhere")
    (root / "photo").symlink_to(tmp_path / "elsewhere")
    (root / "art/loop").symlink_to(root)
    messy = read(root)
    assert messy.digest == clean.digest
    listed = " ".join(skipped.what for skipped in messy.skipped)
    for name in ("._1.png", "__MACOSX", "notes.txt", "cover.png", "art/loop", "art/bird"):
        assert name in listed


def test_an_archive_equals_its_folder(tmp_path, clean):
    archived = read(tmp_path / shutil.make_archive(tmp_path / "a", "zip", tmp_path, "clean"))
    assert archived.digest == clean.digest
    assert archived.skipped == ()
    assert list(pickle.loads(pickle.dumps(archived.inputs.items))) == [png(n) for n in range(4)]


@pytest.mark.parametrize("layout", ["{split}/{domain}/{label}", "{domain}/{split}/{label}"])
def test_split_folders_with_any_names_and_absent_classes(tmp_path, layout):
    places = [
        ("Train", "R&D's lab", "猫"),
        ("Train", "test", "007"),
        ("validation", "test", "猫"),
        ("test", "R&D's lab", "007"),
    ]
    write(tmp_path, [layout.format(split=s, domain=d, label=c) + "/a.png" for s, d, c in places])
    examples = read(tmp_path)
    found = zip(examples.splits, examples.domains, examples.labels, strict=True)
    assert {(s, examples.domain_names[d], examples.class_names[c]) for s, d, c in found} == {
        ("train", "R&D's lab", "猫"),
        ("train", "test", "007"),
        ("val", "test", "猫"),
        ("test", "R&D's lab", "007"),
    }


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["cat/1.png", "dog/2.png"], "DOMAIN/CLASS/image"),
        (["train/cat/1.png", "test/cat/2.png"], "DOMAIN/CLASS/image"),
        (["train/a/cat/1.png", "test/a/cat/2.png", "spare/a/cat/3.png"], "'spare'"),
        ([*FILES, "test/art/cat/5.png"], "under a split"),
        (["table.pdf"], "no images, only table.pdf"),
    ],
)
def test_an_unclear_layout_is_refused(tmp_path, names, message):
    with pytest.raises(InputError, match=message):
        read(write(tmp_path, names))


def test_unreadable_images_are_all_listed_and_skipped_only_on_request(tmp_path, clean):
    root = write(tmp_path / "messy", FILES)
    bad = [f"art/cat/cut{number}.png" for number in range(30)]
    for name in bad:
        (root / name).write_bytes(png(0)[:200])
    (root / "art/dog/gone.png").symlink_to(tmp_path / "nowhere")
    with pytest.raises(InputError, match=r"data\.skip_unreadable") as error:
        read(root)
    assert all(name in str(error.value) for name in [*bad, "art/dog/gone.png"])
    kept = read(root, skip_unreadable=True)
    assert kept.digest == clean.digest
    assert len(kept.skipped) == 31


def test_tables_of_paths_or_bytes_equal_the_folder(tmp_path, clean):
    known = {"label": ["cat", "dog"] * 2, "domain": ["art", "art", "photo", "photo"]}
    paths = [".\\clean\\" + name.replace("/", "\\") for name in FILES]
    pd.DataFrame({"Image": paths, **known}).to_csv(tmp_path / "a.csv", index=False)
    assert read(tmp_path / "a.csv").digest == clean.digest
    contents = [png(seed) for seed in range(4)]
    for images in (paths, contents, [{"bytes": item, "path": None} for item in contents]):
        pq.write_table(pa.table({"image": images, **known}), tmp_path / "a.parquet")
        assert read(tmp_path / "a.parquet").digest == clean.digest


def test_a_missing_file_is_named_with_its_row(tmp_path):
    write(tmp_path, ["a.png"])
    (tmp_path / "a.csv").write_text("image,label,domain\na.png,x,d\nb.png,x,d\n,x,d\n")
    with pytest.raises(InputError, match=r"row 3 \(.*b\.png\): there is no such file\n  row 4"):
        read(tmp_path / "a.csv")


def test_parquet_images_stay_on_disk_and_read_in_any_order(tmp_path):
    contents = [png(seed, side=32) for seed in range(300)]
    table = {"image": [*contents[:70], None, *contents[70:]], "label": ["a"] * 301}
    pq.write_table(pa.table({**table, "domain": ["d"] * 301}), tmp_path / "a.parquet", 130)
    items = read(tmp_path / "a.parquet", skip_unreadable=True).inputs.items
    assert list(items) == contents
    stored = pickle.dumps(items)
    assert len(stored) < 2 * len(contents[0])
    order = np.random.default_rng(0).permutation(300)[:40]
    copy = pickle.loads(stored)
    assert [copy[row] for row in order] == [contents[row] for row in order]
    assert copy[-2:] == contents[-2:]
