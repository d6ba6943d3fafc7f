"""A folder, a pattern or a partitioned data set is read as one table."""

import shlex
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from adame.data.schema import Columns
from adame.data.sources.files import detect_kind, read_examples
from adame.data.sources.fingerprint import fingerprint
from adame.data.sources.registry import DataParams
from adame.data.streams import stream_inputs
from adame.errors import InputError
from tests.data.sources.test_image_folders import png
from tests.projects import adame

BY_FILE = Columns(domain="file")
ROWS = pd.DataFrame(
    {
        "dose": np.arange(24) % 7 * 250.25,
        "ward": ["east", "west", "west"] * 8,
        "label": ["no", "yes"] * 12,
        "file": np.repeat(["bern", "lima", "oslo"], 8),
    }
)


def site(name):
    return ROWS[ROWS["file"] == name].drop(columns="file")


@pytest.fixture
def sites(tmp_path):
    folder = tmp_path / "o'brien's [data]"
    folder.mkdir()
    for name in ("bern", "lima", "oslo"):
        site(name).to_csv(folder / f"{name}.csv", index=False)
    return folder


@pytest.fixture
def whole(tmp_path):
    ROWS.to_csv(tmp_path / "whole.csv", index=False)
    return read_examples(tmp_path / "whole.csv", BY_FILE)


@pytest.mark.parametrize("pattern", ["", "*.csv", "*", "????.csv", "**/*.csv"])
def test_a_folder_or_pattern_gives_the_examples_of_one_file(sites, whole, pattern):
    (sites / "README.txt").write_text("Three sites")
    (sites / "chart.png").write_bytes(png(0))
    (sites / "._oslo.csv").write_bytes(b"\0\5")
    assert read_examples(sites / pattern, BY_FILE).digest == whole.digest
    assert detect_kind(sites / pattern, BY_FILE) == "table"


def test_each_file_has_its_own_format_title_and_footer(sites, whole):
    (sites / "bern.csv").unlink()
    site("bern").to_parquet(sites / "bern.parquet")
    swapped = site("lima").iloc[:, ::-1].rename(columns=str.upper)
    text = swapped.to_csv(index=False, sep=";", decimal=",")
    (sites / "lima.csv").write_text(f"Report, Lima\n{text}Total;;6000\n", "utf-16")
    (sites / "notes.txt").write_text("")
    examples = read_examples(sites, BY_FILE)
    assert examples.digest == whole.digest
    notes = {note.why: note.what for note in examples.skipped}
    assert notes["a footer"] == "row 11 of lima.csv"
    assert notes["above the header"] == "lima.csv, row 1"
    assert notes["not read as a table"] == "notes.txt"


def test_a_files_name_is_never_a_feature(sites):
    assert list(read_examples(sites, Columns(domain="none")).inputs.frame) == ["dose", "ward"]


def test_partitions_are_columns(tmp_path, whole):
    renamed = ROWS.rename(columns={"file": "site"})
    renamed.to_parquet(folder := tmp_path / "data.parquet", partition_cols=["site"], index=False)
    (folder / "_SUCCESS").touch()
    shutil.copytree(folder / "site=oslo", folder / "_temporary")
    for path in (folder, folder / "site=*", folder / "*/*.parquet"):
        assert read_examples(path, Columns(domain="site")).digest == whole.digest
    (folder / "site=oslo").rename(folder / "site=S%C3%A3o%2FPaulo")
    assert "São/Paulo" in read_examples(folder, Columns(domain="site")).domain_names


@pytest.mark.parametrize("name", ["{split}/oslo.csv", "{split}.csv", "oslo_{split}-001.csv"])
def test_a_file_of_test_rows_is_not_trained_on(tmp_path, name):
    for split in ("train", "test"):
        (path := tmp_path / name.format(split=split)).parent.mkdir(exist_ok=True)
        site("oslo").to_csv(path, index=False)
    examples = read_examples(tmp_path, Columns(domain="none"))
    assert examples.splits.tolist() == ["test"] * 8 + ["train"] * 8


def test_faults_are_named_by_file_and_row(sites):
    site("lima").replace({"label": {"yes": ""}}).to_csv(sites / "lima.csv", index=False)
    with pytest.raises(InputError, match=r"row 3 of lima\.csv, column 'label'"):
        read_examples(sites, BY_FILE)
    site("lima").drop(columns="ward").to_csv(sites / "lima.csv", index=False)
    with pytest.raises(InputError, match=r"'ward' is missing from lima\.csv"):
        read_examples(sites, BY_FILE)
    assert len(read_examples(sites, Columns(domain="file", ignore=("ward",)))) == 24
    with pytest.raises(InputError, match="No table matches"):
        read_examples(sites / "*.parquet", BY_FILE)


def test_a_name_that_exists_is_no_pattern_and_brackets_are_never_one(sites):
    shutil.copy(sites / "oslo.csv", sites / "*.csv")
    assert len(read_examples(sites / "*.csv", BY_FILE)) == 8
    with pytest.raises(InputError, match="There is no file"):
        read_examples(sites / "[o]slo.csv", BY_FILE)


@pytest.mark.parametrize("pattern", ["", "/*.csv"])
def test_the_fingerprint_follows_the_tables_alone(sites, tmp_path, pattern):
    def current():
        params = DataParams(path=sites.name + pattern, domain="file")
        return fingerprint(params, tmp_path, tmp_path / "cache")

    first = current()
    (sites / "project").mkdir()
    for name in ("README.txt", "project/dvc.yaml", "project/scores.csv"):
        (sites / name).touch()
    assert current() == first
    (sites / "oslo.csv").rename(sites / "rome.csv")
    renamed = current()
    site("bern").to_csv(sites / "rome.csv", index=False)
    assert len({first, renamed, current()}) == 3


def test_prediction_reads_each_file_and_names_it(sites, whole):
    schema = replace(read_examples(sites, BY_FILE).inputs.schema, domain=("file",))
    for path in (sites, str(sites / "*.csv")):
        batches = list(stream_inputs(path, schema, 100))
        assert [d for b in batches for d in b.inputs.digests] == whole.inputs.digests.tolist()
        assert (batches[1].names[0], batches[1].carried["file"][0]) == ("lima.csv:1", "lima")


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_images_are_found_from_each_tables_own_folder(tmp_path, suffix):
    for seed, name in enumerate(("a", "b")):
        (tmp_path / name).mkdir()
        (tmp_path / name / "1.png").write_bytes(png(seed))
        table = pd.DataFrame({"image": ["1.png"], "label": [name]})
        getattr(table, f"to_{suffix}")(tmp_path / name / f"list.{suffix}", index=False)
    examples = read_examples(tmp_path / f"*/list.{suffix}", BY_FILE)
    assert [item.read_bytes() for item in examples.inputs.items] == [png(0), png(1)]
    (first, second) = stream_inputs(tmp_path / f"*/list.{suffix}", examples.inputs.schema, 8)
    assert [*first.inputs.digests, *second.inputs.digests] == examples.inputs.digests.tolist()
    params = DataParams(path=f"*/list.{suffix}", domain="file")
    before = fingerprint(params, tmp_path, tmp_path / ".cache")
    (tmp_path / "b/1.png").write_bytes(png(2))
    assert fingerprint(params, tmp_path, tmp_path / ".cache") != before


def test_the_command_that_is_offered_makes_each_file_a_domain(sites):
    refused = adame(sites, "inspect", "*.csv")
    assert refused.code == 2
    assert "lima" in adame(sites, *shlex.split(refused.err.splitlines()[-1])[1:]).ok().out
