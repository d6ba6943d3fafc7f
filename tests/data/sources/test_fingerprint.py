import os
import shutil

import pytest

from adame.data.sources import file_hashes
from adame.data.sources.fingerprint import fingerprint
from adame.data.sources.registry import DataParams
from adame.errors import InputError
from adame.provenance.hashing import digest_file
from tests.data.made_examples import modules_after

LONG_AGO = (1e9, 1e9)


@pytest.fixture
def root(tmp_path):
    root = tmp_path / "project"
    for name in ("photo/cat/1.png", "photo/dog/2.png", "sketch/cat/3.png"):
        path = root / "images" / name
        path.parent.mkdir(parents=True)
        path.write_text(path.name)
        os.utime(path, LONG_AGO)
    rows = [r"images\photo\cat\1.png,cat,photo", "images/photo/dog/2.png,dog,photo", "new.png,a,b"]
    (root / "table.csv").write_text("\n".join(["Image,label,domain", *rows]))
    return root


def current(root, path="images"):
    return fingerprint(DataParams(source="files", path=path), root, root / ".cache")


@pytest.mark.parametrize(
    "change",
    [
        lambda image: image.write_text("9.png"),
        lambda image: image.unlink(),
        lambda image: image.rename(image.parents[1] / "dog" / image.name),
        lambda image: (image.write_text("9.png"), os.utime(image, LONG_AGO)),
    ],
    ids=["edited", "deleted", "relabelled", "edited with its old size and mtime"],
)
@pytest.mark.parametrize("path", ["images", "table.csv"])
def test_a_change_to_an_image_is_noticed(root, path, change):
    before = current(root, path)
    change(root / "images/photo/cat/1.png")
    assert current(root, path) != before


@pytest.mark.parametrize("path", ["images", "table.csv"])
def test_dates_clutter_and_location_do_not_count(root, tmp_path, path):
    before = current(root, path)
    (root / "images/photo/cat/1.png").touch()
    (root / "table.csv").touch()
    (root / "images/photo/.DS_Store").write_text("view")
    (root / "images/Thumbs.db").write_text("view")
    assert current(root, path) == before
    assert current(shutil.copytree(root, tmp_path / "a clone"), path) == before
    shutil.rmtree(root / ".cache")
    assert current(root, path) == before


def test_a_table_covers_its_cells_and_only_the_images_that_it_names(root):
    seen = [current(root, "table.csv")]
    (root / "images/sketch/cat/3.png").write_text("not named")
    assert current(root, "table.csv") == seen[0]
    (root / "new.png").write_text("was missing")
    seen.append(current(root, "table.csv"))
    (root / "new.png").unlink()  # so soon that its hash was not yet trusted
    assert current(root, "table.csv") == seen[0]
    (root / "table.csv").write_text((root / "table.csv").read_text().replace("a,b", "a,c"))
    assert len({*seen, current(root, "table.csv")}) == 3


def test_links_are_followed_and_loops_end(root, tmp_path):
    before = current(root)
    (root / "images/sketch").rename(tmp_path / "elsewhere")
    (root / "images/sketch").symlink_to(tmp_path / "elsewhere")
    (root / "images/photo/up").symlink_to(root / "images")
    assert current(root) == before
    (tmp_path / "elsewhere/cat/3.png").write_text("redrawn")
    after = current(root)
    (root / "images/itself").symlink_to("itself")
    assert len({before, after, current(root)}) == 3


def test_only_files_that_were_written_are_read_again(root, monkeypatch):
    current(root)
    read = []
    monkeypatch.setattr(
        file_hashes, "digest_file", lambda path: read.append(path.name) or digest_file(path)
    )
    current(root)
    assert read == []
    (root / "images/photo/cat/0.png").write_text("new")
    (root / "images/photo/dog/2.png").write_text("edited")
    current(root)
    assert sorted(read) == ["0.png", "2.png"]


def test_a_damaged_cache_costs_only_time(root):
    before = current(root, "table.csv")
    for path in (root / ".cache").rglob("*.*"):
        path.write_bytes(path.read_bytes()[:30])
    assert current(root, "table.csv") == before


def test_an_unchanged_table_is_not_parsed_again(root):
    expected = current(root, "table.csv")
    code = f"""
from pathlib import Path
from adame.data.sources.fingerprint import DataParams, fingerprint
root = Path({str(root)!r})
assert fingerprint(DataParams(path="table.csv"), root, root / ".cache") == "{expected}"
"""
    assert not modules_after(code) & {"pandas", "pyarrow", "PIL"}


def test_a_missing_path_is_refused(root):
    with pytest.raises(InputError, match="absent does not exist"):
        current(root, "absent")
