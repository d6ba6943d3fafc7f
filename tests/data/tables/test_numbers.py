import numpy as np
import pytest

from adame.errors import InputError, TableError
from tests.data.tables.made_tables import later, read


def test_each_column_may_have_a_decimal_mark_of_its_own(tmp_path):
    columns = {"x": ["0.5", "1.234", "1,000.5"], "fee": ["1,5 €", "1,234 €", "2.000 €"]}
    examples = read(tmp_path, columns)
    expected = [[0.5, 1.5], [1.234, 1.234], [1000.5, 2000]]
    assert examples.inputs.frame.to_numpy().tolist() == expected
    alone = [later(examples, [row]).iloc[0].tolist() for row in zip(*columns.values(), strict=True)]
    assert alone == expected
    with pytest.raises(InputError, match=r"column 'open'.*thousands separator"):
        read(tmp_path, {**columns, "open": "1,234"})


def test_one_slip_gives_a_column_no_mark_of_its_own(tmp_path):
    with pytest.raises(InputError, match="row 32, column 'fee'"):
        read(tmp_path, {"x": "0.5", "fee": ["1,234"] * 30 + ["12,34"]})


@pytest.mark.parametrize("form", ["{}", "${}", "{} €"])
def test_thousands_and_millions_may_be_abbreviated(tmp_path, form):
    cells = [*(f"{n}M" for n in range(1, 20)), "168k", "1.5 K", "2bn", "950"]
    examples = read(tmp_path, {"x": list(map(form.format, cells))})
    assert examples.inputs.frame["x"].tolist()[-5:] == [19e6, 168e3, 1500, 2e9, 950]
    assert later(examples, [form.format("19M")]).iloc[0, 0] == 19e6


def test_abbreviated_amounts_are_never_taken_for_ids(tmp_path):
    tenths = np.random.default_rng(0).permutation(900)[:100] + 1
    cells = ["168k", *(f"{n / 10}M" for n in tenths)]
    (feature,) = read(tmp_path, {"x": cells}).inputs.schema.features
    assert (feature.type, feature.identifies) == ("number", None)


def test_an_m_beside_other_units_is_no_duration(tmp_path):
    with pytest.raises(InputError, match="mixed units: 'km', 'm'"):
        read(tmp_path, {"x": [*(f"{n}m" for n in range(1, 30)), "2km"]})


@pytest.mark.parametrize(
    ("usual", "odd", "kind"),
    [
        *(("{}.5", odd, "number") for odd in ("<5", "ca. 7", "unknown", "inf", "2,5")),
        ("{} kg", "9 lb", "number"),
        ("{}h 5m", "soon", "duration"),
        ("{}/01/2024", "31/02/2024", "date"),
    ],
)
def test_the_fix_for_a_bad_cell_keeps_the_type(tmp_path, usual, odd, kind):
    columns, said = {"x": [*map(usual.format, range(1, 31)), odd]}, []
    with pytest.raises(TableError) as refused:
        read(tmp_path, columns)
    ((_, fix),) = refused.value.problems
    examples = read(tmp_path, columns, **fix)
    assert examples.inputs.schema.features[0].type == kind
    assert np.flatnonzero(examples.inputs.frame.iloc[:, 0].isna()).tolist() == [30]
    assert "row 32" in examples.skipped[0].what
    assert np.isnan(later(examples, columns["x"], said.append).iloc[-1, 0]) and "row 31" in said[0]


@pytest.mark.parametrize(("padded", "kind"), [(2, "number"), (300, "category")])
def test_a_few_padded_cells_do_not_make_numbers_codes(tmp_path, padded, kind):
    cells = [f"{900 + n % 50:04}" if n < padded else str(1900 + n % 50) for n in range(4500)]
    assert read(tmp_path, {"x": cells}).inputs.schema.features[0].type == kind
