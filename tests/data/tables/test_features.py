import pandas as pd
import pytest

from adame.errors import InputError
from tests.data.tables.made_tables import later, read

CODES = [540_000_000_000_000_001, 540_000_000_000_000_002]


@pytest.mark.parametrize("dtype", ["category", "Int64", "int64[pyarrow]", object])
def test_a_gap_changes_no_long_code(tmp_path, dtype):
    examples = read(tmp_path, {"x": CODES})
    cells = pd.Series([*CODES, None], dtype=object).astype(dtype)
    found = later(examples, pd.DataFrame({"x": cells, "other": 1}))["x"]
    assert found[:2].tolist() == examples.inputs.frame["x"].tolist() == list(map(str, CODES))


@pytest.mark.parametrize("cell", [float(CODES[0]), 9.1e15, "5.4e+17", "5.40001E+11"])
def test_a_rounded_code_is_refused(tmp_path, cell):
    with pytest.raises(InputError, match="lost its last digits"):
        later(read(tmp_path, {"x": CODES}), [cell])


@pytest.mark.parametrize("kind", ["category", "cased"])
def test_a_point_and_a_zero_change_no_code(tmp_path, kind):
    examples = read(tmp_path, {"x": [11, 12]}, types={"x": kind})
    assert later(examples, [11, 11.0, "11.0", " 11 "])["x"].tolist() == ["11"] * 4
