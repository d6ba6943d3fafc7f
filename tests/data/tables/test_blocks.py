"""Arrow reads the well-formed part of a CSV file, and `csv` the rest. No result may show which."""

import random

import pandas as pd

from adame.data.tables import delimited
from adame.errors import InputError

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
