"""Small files that would fill the memory are refused after little of them has been read."""

import gzip
import json
import tracemalloc
import zipfile

import pandas as pd
import pytest

from adame.data import limits
from adame.data.schema import Columns
from adame.data.sources.files import read_examples
from adame.errors import InputError

HEADER = b"x,label,domain\n"


def refusal(path):
    with pytest.raises(InputError) as caught:
        read_examples(path, Columns())
    return str(caught.value)


@pytest.mark.parametrize(
    ("name", "start", "unit", "limit"),
    [
        ("a.csv.gz", b"", b"a", "10,000,000 characters"),
        ("a.csv.gz", HEADER + b"1,a,d\n" * 200, b",", "line 202 is over the limit"),
        ("a.csv.gz", HEADER, b"\n", "500 times its size"),
        ("a.csv.gz", HEADER, b'"\n",', "500 times its size"),
        ("a.jsonl.gz", b'{"x": "', b"a", "10,000,000 characters"),
    ],
    ids=["one line", "a late line", "blank rows", "one row of many lines", "json"],
)
def test_four_gigabytes_in_a_small_gzip_file(tmp_path, name, start, unit, limit):
    member = gzip.compress(unit * (4_000_000 // len(unit)))
    (tmp_path / name).write_bytes(gzip.compress(start) + member * 1000)
    tracemalloc.start()
    message, (_, peak) = refusal(tmp_path / name), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert limit in message and peak < 100_000_000


@pytest.mark.parametrize("nested", ["[" * 100_000 + "]" * 100_000, '{"a":' * 100_000], ids=len)
def test_deep_json(tmp_path, nested):
    (tmp_path / "a.jsonl").write_text(f'{{"x": 1}}\n{{"x": {nested}}}\n')
    assert "line 2 is nested deeper than the limit of 100" in refusal(tmp_path / "a.jsonl")


def test_brackets_in_a_text_are_no_nesting(tmp_path):
    text = '\\"[{' * 200
    (tmp_path / "a.jsonl").write_text(json.dumps({"text": text, "label": "a", "domain": "d"}))
    assert read_examples(tmp_path / "a.jsonl", Columns()).inputs.items == [text]


def test_too_many_columns(tmp_path):
    (tmp_path / "a.csv").write_text("a," * 1_000_000)
    assert "limit of 100,000" in refusal(tmp_path / "a.csv")


def test_other_compressed_formats(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "_ALWAYS_UNPACKED", 0)
    for name in ("a.xlsx", "a.ods", "a.zip"):
        with zipfile.ZipFile(tmp_path / name, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("d/a/1.bmp", bytes(2_000_000))
    long = pd.DataFrame({"text": ["a" * 5_000_000]})
    long.to_parquet(tmp_path / "a.parquet", compression="zstd")
    for path in tmp_path.iterdir():
        assert "500 times its size" in refusal(path)
