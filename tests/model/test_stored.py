"""Models that earlier releases exported. Fix the reader if these fail, never the archives."""

import json
import re
import shutil
from importlib import import_module

import pandas as pd
import pytest

from adame import load
from adame.migrations import newest_version
from tests.model.store_models import KINDS, STORED


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("version", range(1, newest_version("manifest.json") + 1))
def test_a_stored_model_still_gives_its_answers(version, kind, tmp_path):
    shutil.unpack_archive(STORED / f"format-{version}-{kind}.zip", tmp_path)
    [inputs] = tmp_path.glob("inputs*")
    expected = pd.DataFrame(json.loads((tmp_path / "expected.json").read_text()))
    found = load(tmp_path / "model").predict_frame(inputs).reset_index(drop=True)
    pd.testing.assert_frame_equal(found[list(expected)], expected, atol=1e-4)
    fast = load(tmp_path / "model", fast=True)
    assert fast.predict(inputs).tolist() == expected["prediction"].tolist()
    assert sum(source.share for source in fast.mixture(inputs).sources) == pytest.approx(1)

    [loader] = re.findall(r"loader_module\W+([\w.]+)", (tmp_path / "model" / "MLmodel").read_text())
    assert import_module(loader)._load_pyfunc(str(tmp_path / "model")).model.columns == fast.columns
