import pytest

from adame.errors import InputError
from adame.provenance.storage import read_json


@pytest.mark.parametrize("text", ["[" * 100_000 + "]" * 100_000, '{"a":' * 100_000, "[]"], ids=len)
def test_json_that_we_cannot_have_written_is_called_damaged(tmp_path, text):
    (tmp_path / "model.json").write_text(text)
    with pytest.raises(InputError, match=r"model\.json is damaged"):
        read_json(tmp_path / "model.json")
