import numpy as np
import pandas as pd
import pytest

from adame import load
from tests.projects import adame


def test_the_csv_has_a_row_per_input_in_order(shipped, folder, tmp_path):
    data = shipped / "data.csv"
    ran = adame(tmp_path, "predict", folder, data, "--out", "new/out.csv", "--batch", 64).ok()
    written, expected = pd.read_csv(tmp_path / "new/out.csv"), load(folder).predict_frame(data)
    assert ran.out == "" and list(written) == ["input", *expected]
    assert written["input"].tolist() == list(range(1, 501))
    assert written["prediction"].tolist() == expected["prediction"].tolist()
    np.testing.assert_allclose(written.iloc[:, 2:], expected.iloc[:, 1:], atol=1e-8)


@pytest.mark.parametrize(
    ("content", "out", "message"),
    [
        ("a,b\n1,2\n", "out.csv", "'place'"),
        ("a,b,place\n1,2,3\n1,two,3\n", "out.csv", "row 3, column 'b'"),
        ("a,b,place\n", "out.csv", "no inputs"),
        ("a,b,place\n1,2,3\n", "in.csv", "would be lost"),
        ("a,b,place\n1,2,3\n", ".", "Name a file"),
        ("a,b,place\n1,2,3\n", "out.xlsx", "End it in .csv"),
        ("a,b,place\n1,2,3\n", "out.csv/out.csv", "Cannot write"),
    ],
)
def test_a_fault_is_named_and_changes_no_file(folder, tmp_path, content, out, message):
    (tmp_path / "in.csv").write_text(content)
    (tmp_path / "out.csv").write_text("input,prediction\n")
    ran = adame(tmp_path, "predict", folder, "in.csv", "--out", out)
    assert ran.code == 2 and message in ran.err
    files = {path.name: path.read_text() for path in tmp_path.iterdir()}
    assert files == {"in.csv": content, "out.csv": "input,prediction\n"}


@pytest.mark.parametrize("command", ["predict", "mixture"])
def test_a_row_that_gets_no_answer_is_named(folder, tmp_path, command):
    (tmp_path / "in.csv").write_text("a,b,place\n1,2,3\n,,\n3,2,1\n")
    assert "Warning: in.csv, row 3: blank" in adame(tmp_path, command, folder, "in.csv").ok().err


@pytest.mark.parametrize(
    "content",
    [
        b"a,b,place,label\n1,2,3,yes\n",
        b"input,prediction,probability_no,my remarks\n1,no,0.9,checked\n",
        b"input,label\nsome text,yes\n",
        b"\nnotes",
        b"\xff\x00" * 100_000,
    ],
    ids=["data", "annotated", "texts", "notes", "binary"],
)
def test_only_earlier_predictions_are_replaced(shipped, folder, tmp_path, content):
    (tmp_path / "mine.csv").write_bytes(content)
    (tmp_path / "link.csv").symlink_to("mine.csv")
    for out in ("mine.csv", "link.csv"):
        ran = adame(tmp_path, "predict", folder, shipped / "data.csv", "--out", out)
        assert ran.code == 2 and "would be lost" in ran.err
    assert (tmp_path / "mine.csv").read_bytes() == content


def test_earlier_predictions_are_replaced(shipped, folder, tmp_path):
    command = ("predict", folder, shipped / "data.csv", "--out", "out.csv")
    (tmp_path / "out.csv").touch()
    adame(tmp_path, *command, "--coverage", 0.8).ok()
    adame(tmp_path, *command).ok()
    assert "set" not in pd.read_csv(tmp_path / "out.csv")


def test_a_dash_is_stdout(shipped, folder, tmp_path):
    ran = adame(tmp_path, "predict", folder, shipped / "data.csv", "--out", "-").ok()
    assert ran.out.startswith("input,prediction") and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "words",
    [
        "predict model data.csv --out model/README.md",
        "predict model data.csv --out results/predicted.csv",
        "export results/model",
        "export outputs/boost/0/model",
        "trace adame/test --into results/rebuilt",
    ],
)
def test_nothing_is_written_where_work_would_be_lost(shipped, words):
    ran = adame(shipped, *words.split())
    assert ran.code == 2 and "would be lost" in ran.err
