import uuid
from itertools import product

import numpy as np
import pandas as pd
import pytest

from adame.data.inspection import inspect
from adame.data.schema import Columns
from adame.data.sources.files import detect_kind
from adame.data.tables.identifiers import without_useless
from adame.errors import InputError
from tests.data.tables.made_tables import later, read

ROWS = 400
RANDOM = np.random.default_rng(0)
NOISE, SORTED = RANDOM.normal(size=ROWS), np.repeat(["no", "yes"], ROWS // 2)
EVEN = RANDOM.integers(10**5, 10**7, ROWS)
SYLLABLES = ["".join(parts).title() for parts in product("bdklmnrst", "aeiou", "lmnrsétxz")]
NAMES = SYLLABLES[:ROWS]

IDS = {
    "e-mails": ("contact", [f"{name}@example.org" for name in NAMES]),
    "repeated e-mails": ("contact", [f"{name}@example.org" for name in NAMES[:100]] * 4),
    "codes": ("x", [str(uuid.UUID(int=int(n) ** 4)) for n in EVEN]),
    "codes beside a word for a gap": ("x", [f"c{n}" if n % 3 else "unknown" for n in range(ROWS)]),
    "padded codes": ("x", [f"{n:05}" for n in range(ROWS)]),
    "long codes": ("x", 10**17 + np.arange(ROWS)),
    "names": ("x", [f"{name} Berg" for name in NAMES]),
    "long names": ("x", [f"{name}, Mrs. Anna van Berg" for name in NAMES]),
    "addresses": ("Home address", [f"{n} High Street, Oxford" for n in range(ROWS)]),
    "serial numbers": ("x", np.arange(ROWS)),
    "serial numbers with gaps": ("x", [n if n % 9 else None for n in range(ROWS)]),
    "shuffled in steps": ("x", 7 * RANDOM.permutation(ROWS)),
    "shuffled in each class": ("x", np.sort(RANDOM.permutation(1200)[:ROWS])[np.arange(ROWS) ^ 5]),
    "falling": ("x", np.sort(EVEN)[::-1]),
    "named": ("CustomerID", EVEN),
}
QUANTITIES = {
    "a long tail": ("x", np.exp(RANDOM.normal(12, 1, ROWS)).round()),
    "a sorted long tail": ("x", np.sort(np.exp(RANDOM.normal(12, 1, ROWS)).round())),
    "a bell": ("x", RANDOM.normal(50_000, 9000, ROWS).round()),
    "fractions": ("x", np.arange(ROWS) / 8),
    "a named amount": ("sale_price", EVEN),
    "a unit": ("x", [f"${n}" for n in EVEN]),
    "seconds since 1970": ("created_at", 1_700_000_000 + 60 * np.arange(ROWS)),
    "dates": ("x", pd.date_range("2020-01-01", periods=ROWS)),
    "dates as numbers": ("x", pd.date_range("2020-01-01", periods=ROWS).strftime("%Y%m%d")),
    "prose": ("x", [f"The visit with {name} went well" for name in NAMES]),
    "repeated codes": ("patient", [f"p{n // 4}" for n in range(ROWS)]),
}


def features(examples):
    return [feature.name for feature in inspect(examples).features]


@pytest.mark.parametrize("kind", IDS)
def test_a_column_that_identifies_rows_is_no_feature(tmp_path, kind):
    title, cells = IDS[kind]
    examples = read(tmp_path, {title: cells, "noise": NOISE, "label": SORTED})
    assert list(examples.inputs.frame) == ["noise"] and not examples.inputs.parts
    assert f"column {title!r}" in [note.what for note in examples.skipped if "ident" in note.why]
    for row in ([cells[1], 0.5], [0.5], {"noise": 0.5}):
        assert later(examples, [row])["noise"].tolist() == [0.5]


@pytest.mark.parametrize("kind", QUANTITIES)
def test_measurements_amounts_dates_and_prose_stay(tmp_path, kind):
    title, cells = QUANTITIES[kind]
    examples = read(tmp_path, {title: cells, "noise": NOISE, "label": SORTED})
    assert features(examples) == [title, "noise"]


def test_a_given_type_keeps_an_id(tmp_path):
    columns = {"x": np.arange(ROWS), "who": NAMES, "noise": NOISE}
    examples = read(tmp_path, columns, types={"x": "number"}, categorical=("who",))
    assert features(examples) == ["x", "who", "noise"]


def test_what_is_left_beside_an_id_decides_the_kind(tmp_path):
    examples = read(tmp_path, {"id": np.arange(ROWS), "text": QUANTITIES["prose"][1]})
    assert examples.inputs.kind == detect_kind(tmp_path / "table.csv", Columns()) == "text"
    assert features(read(tmp_path, {"x": np.arange(ROWS)})) == ["x"]
    with pytest.raises(InputError, match="identifies its rows"):
        read(tmp_path, {"x": NAMES})


@pytest.mark.parametrize(
    ("label", "stays"),
    [
        (NOISE > 0, False),
        (EVEN / 3e6 + RANDOM.normal(size=ROWS) > 1.5, True),
        (abs(EVEN - 5e6) > 2e6, True),
        ((EVEN > 5e6) ^ (NOISE > 0), True),
        (NOISE, False),
        (100 * NOISE + EVEN / 1e7, True),
    ],
)
def test_even_whole_numbers_stay_if_they_help(tmp_path, label, stays):
    task = "classification" if label.dtype == bool else "regression"
    examples = read(tmp_path, {"x": EVEN, "noise": NOISE, "label": label}, task=task)
    assert ("x" in features(examples)) == stays


def test_only_training_labels_decide(tmp_path):
    train = np.arange(ROWS) < 100
    columns = {"x": EVEN, "noise": NOISE, "label": np.where(train, np.arange(ROWS) % 2, EVEN > 5e6)}
    examples = read(tmp_path, {**columns, "split": np.where(train, "train", "test")})
    assert features(examples) == ["noise"] and features(read(tmp_path, columns)) == ["x", "noise"]
    left = without_useless(examples.inputs, np.arange(100), examples.labels, examples.domains)
    assert left.digest == read(tmp_path, {"noise": NOISE}).inputs.digest
