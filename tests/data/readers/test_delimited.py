import csv
import io
import random

import pandas as pd
import pytest

from adame.data.readers import delimited
from adame.data.readers.delimited import csv_table
from adame.errors import InputError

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


def test_a_quote_that_first_comes_after_the_sample_is_still_a_quote(tmp_path):
    text = "a\tb\n" + "1\tplain\n" * 5000 + '2\t"say ""hi"""\n'
    assert read(tmp_path / "a.tsv", text)[1].iloc[-1].tolist() == ["2", 'say "hi"']


def test_a_quote_that_is_never_closed_is_refused_with_its_row(tmp_path):
    with pytest.raises(InputError, match="row 3: a quote is not closed"):
        read(tmp_path / "a.csv", 'a,b\n1,x\n2,"open\n3,y\n')


USUAL = ["1", "x y", "é", "", '"q"', '"a,b;c|d\te"', '"say ""hi"""', 'in"ch', "NA", "a"]
ODD = [" 1", ' "q"', '"open', '"a"b', '"two\nlines"', "\ufeffz", "```", "  ", "\u2003", "\r"]


def messy_file(rng):
    separator, end = rng.choice(",;\t|"), rng.choice(["\n", "\r\n", "\r"])
    header = ["a", "b", "c"][: rng.randint(1, 3)]
    lines = [["Title"]] * rng.randint(0, 1) + [header]
    # The header is sought among the first hundred rows, where an error comes before any block.
    lines += [["1"] * len(header)] * rng.choice([0, 100])
    for _ in range(rng.randint(1, 12)):
        row = [rng.choice(ODD if rng.random() < 0.04 else USUAL) for _ in header]
        lines.append(rng.choice([[], header, ["Total"], [*row, ""]]) if rng.random() < 0.1 else row)
    return end.join(separator.join(line) for line in lines) + rng.choice(["", end])


def outcome(path, size):
    try:
        table = delimited.csv_table(path, ["a", "b", "c"], None)
        chunks = list(table.chunks(range(len(table.header)), size))
    except InputError as error:
        return str(error)
    return chunks and pd.concat(chunks).to_dict("split"), table.notes


def test_blocks_give_the_same_cells_row_numbers_notes_and_errors(tmp_path, monkeypatch):
    """Arrow reads the well-formed part of a file, and `csv` the rest. No result may show which."""
    rng, path, blocks, used = random.Random(0), tmp_path / "table.csv", delimited._strict_blocks, []

    def counted(*arguments):
        for block in blocks(*arguments):
            used.append(block is not None)
            yield block

    for _ in range(100):
        path.write_text(messy_file(rng), newline="")
        size = rng.choice([2, 3] if path.stat().st_size < 200 else [34, 51, 200])
        monkeypatch.setattr(delimited, "_strict_blocks", lambda *_: [None])
        expected = outcome(path, size)
        monkeypatch.setattr(delimited, "_strict_blocks", counted)
        assert outcome(path, size) == expected, path.read_bytes()
    assert sum(used) > 50
