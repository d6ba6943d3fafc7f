"""The benchmark of trunks, and the tables that are made from its committed results."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from benchmarks import trunk
from tests.learners.toy_tasks import toy
from tests.methods.contexts import examples_of


def test_the_page_shows_the_committed_results():
    page = (Path(__file__).parents[1] / "docs" / "benchmarks.md").read_text(encoding="utf-8")
    assert trunk.stored() and all(table in page for table in trunk.tables())


@pytest.mark.slow
def test_each_plan_is_measured_against_the_single_fine_tune(tmp_path, monkeypatch):
    splits = np.where(np.arange(120) < 100, "train", "test")
    examples = replace(examples_of(*toy("text")), splits=splits)
    monkeypatch.setattr(trunk, "RESULTS", tmp_path / "trunk.json")
    monkeypatch.setitem(trunk.TRUNKS, "sentiment", trunk.TRUNKS["sentiment"].smoke())
    trunk.against_single("sentiment", examples, 0, tmp_path)
    alone, beside = (row.split(" | ") for row in trunk.tables()[0].splitlines())
    assert (alone[1], beside[1], beside[4]) == ("`trunk`", "`beside`", "0.000")
