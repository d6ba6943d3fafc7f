import csv
import io
import random
import tempfile

import pytest

from adame.data.readers.delimited import csv_table

CELLS = ["1", "2,5", "x y", "é", "", "a,b;c|d\te", 'say "hi"', "it's", "two\nlines", "#N/A"]


def read(path, text, wanted=("a",)):
    path.write_text(text, "utf-8", newline="")
    table = csv_table(path, wanted, None)
    return list(table.header), table.read(range(len(table.header)))


def test_what_was_written_is_read_back_with_its_row_numbers(tmp_path):
    rng = random.Random(0)
    for _ in range(40):
        header = ["a", "weight, kg", "k|p|c"][: rng.randint(1, 3)]
        above = rng.choice([[], [["Report, by ward; 2024"], []]])
        body = [[str(n), *rng.choices(CELLS, k=len(header) - 1)] for n in range(20)]
        rows = [*above, header, *body[:5], [], *body[5:]]
        text, end = io.StringIO(), rng.choice(["\n", "\r\n"])
        csv.writer(text, delimiter=rng.choice(",;\t|"), lineterminator=end).writerows(rows)
        names, cells = read(tmp_path / "a.csv", text.getvalue())
        assert (names, cells.to_numpy().tolist()) == (header, body)
        assert [rows[number - 1] for number in cells.index] == body


@pytest.mark.parametrize(
    ("text", "row"),
    [
        ("mass, kg;size, cm;a\n1,5;2,5;x\n", ["1,5", "2,5", "x"]),
        ("k;p;c;o,a\n1,x\n", ["1", "x"]),
        ("a\ngood, cheap; fine|ok\n", ["good, cheap; fine|ok"]),
        ("b;a\n1;x;\n", ["1", "x"]),
    ],
)
def test_marks_inside_names_and_cells_are_no_separators(tmp_path, text, row):
    assert read(tmp_path / "a.csv", text)[1].to_numpy().tolist() == [row]


def test_no_path_or_cell_is_taken_for_a_pattern_or_for_sql(tmp_path, monkeypatch):
    (folder := tmp_path / "it's [a] *").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    names, _ = read(folder / "x'); --.csv", "a;') drop table t --\n1;2\n")
    assert names == ["a", "') drop table t --"]
