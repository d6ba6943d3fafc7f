import pytest

from adame import load
from adame.errors import InputError

WHOLE = {"a": 1, "b": 2, "place": 3, "remark": "seen"}


@pytest.mark.parametrize(
    ("record", "message"),
    [({}, "lacks 'a', 'b', 'place'"), ({"a": 1, "b": 2, "plaec": 3}, "'place', and has 'plaec'")],
)
def test_an_empty_or_misspelt_record_is_refused_beside_a_whole_one(folder, record, message):
    with pytest.raises(InputError, match=f"Record 2 .*{message}"):
        load(folder).predict([WHOLE, record])


def test_other_keys_and_missing_values_are_no_fault(folder):
    records = [WHOLE, {**WHOLE, "a": None, "why": "no scale"}, {"b": 2, "place": 3, "remark": ""}]
    _, null, left_out = load(folder).predict_proba(records)
    assert null == pytest.approx(left_out)
