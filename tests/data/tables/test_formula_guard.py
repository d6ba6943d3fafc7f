import pytest

from adame.data.tables.formula_guard import safe_cell


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\tx", " =A1", "＝1"])
def test_a_formula_becomes_text(text):
    assert safe_cell(text) == "'" + text


@pytest.mark.parametrize(
    "text", ["-1", "+1", "-0.5", "-1e-05", "007", "a=b", "Zürich", "", "+", "-", "+/-"]
)
def test_numbers_and_words_stay(text):
    assert safe_cell(text) == text
