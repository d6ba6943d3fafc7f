import pickle
from dataclasses import asdict, replace

import numpy as np
import pandas as pd
import pytest

from adame.data.examples import Note
from adame.data.inputs import Features, make_images
from adame.data.splits.splitting import SplitParams, make_partition
from adame.data.store import (
    load_examples,
    load_inputs,
    load_partition,
    save_examples,
    save_partition,
)
from adame.errors import InputError
from adame.provenance.hashing import digest_files
from tests.data.made_examples import make_examples, modules_after

ROWS = np.arange(40)
CONTENTS = [bytes([row]) * (1_000 + row) for row in range(40)]
KINDS = ("text", "image", "table")


def examples_of(kind):
    examples = make_examples(
        ROWS % 2,
        ROWS // 2 % 2,
        splits=["train"] * 30 + ["id_test"] * 8 + [""] * 2,
        skipped=(Note("naïve.png", "it is empty"),),
        shifted_splits=("id_test",),
        minor_domains=("d1",),
        official_splits=True,
    )
    if kind == "image":
        return replace(examples, inputs=make_images(CONTENTS))
    if kind == "table":
        frame = pd.DataFrame({"digest": [1.5, np.nan] * 20, "code": ["007", "NA", np.nan, ""] * 10})
        return replace(examples, inputs=Features(examples.inputs.digests, frame))
    return examples


@pytest.mark.parametrize("kind", KINDS)
def test_examples_come_back_as_they_were(tmp_path, kind):
    examples = examples_of(kind)
    save_examples(examples, tmp_path)
    loaded = load_examples(tmp_path, tmp_path)
    assert loaded.digest == examples.digest
    for name in ("skipped", "shifted_splits", "minor_domains", "official_splits"):
        assert getattr(loaded, name) == getattr(examples, name)
    if kind == "table":
        pd.testing.assert_frame_equal(loaded.inputs.frame, examples.inputs.frame)
    else:
        assert list(loaded.inputs.items) == examples.inputs.items


@pytest.mark.parametrize("kind", KINDS)
def test_equal_examples_give_equal_bytes(tmp_path, kind):
    save_examples(examples_of(kind), tmp_path / "a")
    save_examples(load_examples(tmp_path / "a", tmp_path), tmp_path / "b")
    assert digest_files(tmp_path / "a") == digest_files(tmp_path / "b")


def test_image_files_are_copied_in_so_the_folder_can_move(tmp_path):
    paths = [tmp_path / f"{row}.png" for row in ROWS]
    for path, content in zip(paths, CONTENTS, strict=True):
        path.write_bytes(content)
    examples = examples_of("image")
    save_examples(replace(examples, inputs=replace(examples.inputs, items=paths)), tmp_path / "a")
    save_examples(examples, tmp_path / "b")
    assert digest_files(tmp_path / "a") == digest_files(tmp_path / "b")


def test_images_pickle_as_their_path(tmp_path):
    save_examples(examples_of("image"), tmp_path)
    items = load_inputs(tmp_path, tmp_path).items
    assert (items[np.int64(3)], items[-1], items[1:3]) == (CONTENTS[3], CONTENTS[-1], CONTENTS[1:3])
    sent = pickle.dumps(items)
    assert len(sent) < 1_000 and list(pickle.loads(sent)) == CONTENTS


def test_inputs_load_without_the_labels(tmp_path):
    save_examples(examples_of("text"), tmp_path)
    for path in tmp_path.glob("examples.*"):
        path.unlink()
    assert load_inputs(tmp_path, tmp_path).digest == examples_of("text").inputs.digest


def test_texts_and_images_load_without_pandas(tmp_path):
    code = "from pathlib import Path; from adame.data.store import load_examples"
    for kind in ("text", "image"):
        save_examples(examples_of(kind), tmp_path / kind)
        code += f"; load_examples(Path({str(tmp_path / kind)!r}), Path())"
    assert "pandas" not in modules_after(code)


@pytest.mark.parametrize(
    "name", ["images.bin", "offsets.npy", "inputs.parquet", "examples.parquet"]
)
def test_a_cut_or_missing_file_is_named(tmp_path, name):
    save_examples(examples_of("image"), tmp_path)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-20])
    with pytest.raises(InputError, match=f"{name} is damaged"):
        load_examples(tmp_path, tmp_path)
    (tmp_path / name).unlink()
    with pytest.raises(InputError, match=f"{name} is missing"):
        load_examples(tmp_path, tmp_path)


def test_a_newer_format_is_refused(tmp_path):
    save_examples(examples_of("text"), tmp_path)
    about = tmp_path / "inputs.json"
    about.write_text(about.read_text().replace('"format": ', '"format": 9'))
    with pytest.raises(InputError, match="Upgrade"):
        load_inputs(tmp_path, tmp_path)


def test_a_partition_comes_back_as_it_was_and_has_fixed_bytes(tmp_path):
    partition = make_partition(examples_of("text"), SplitParams(), 0)
    save_partition(partition, tmp_path / "a")
    loaded = load_partition(tmp_path / "a")
    np.testing.assert_equal(asdict(loaded), asdict(partition))
    save_partition(loaded, tmp_path / "b")
    assert digest_files(tmp_path / "a") == digest_files(tmp_path / "b")
