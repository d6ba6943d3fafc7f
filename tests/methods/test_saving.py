import json

import numpy as np
import pytest

from adame.methods.members import Member
from adame.methods.saving import load_ensembles, load_members, save_members, scaled_by_median

MEMBER = Member("linear", (), 12.0, np.ones((3, 2)), np.ones((1, 2)))


def store_as(version, folder):
    """Rewrite `members.json` with only the keys that it had in `version`."""
    save_members([MEMBER], folder)
    [entry] = json.loads((folder / "members.json").read_text())["members"]
    entry = {key: value for key, value in entry.items() if key != "view" or version > 1}
    (folder / "members.json").write_text(json.dumps({"format": version, "members": [entry]}))


@pytest.mark.parametrize("by_median", [False, True])
def test_a_pool_says_how_its_values_were_scaled(by_median, tmp_path):
    save_members([MEMBER], tmp_path, by_median)
    assert scaled_by_median(tmp_path) is by_median


@pytest.mark.parametrize(("version", "by_median"), [(1, False), (2, False), (3, True)])
def test_an_older_pool_keeps_the_scale_that_it_learnt(version, by_median, tmp_path):
    store_as(version, tmp_path)
    assert scaled_by_median(tmp_path) is by_median
    assert [(member.name, member.view) for member in load_members(tmp_path)] == [("linear", None)]


def test_an_ensemble_of_version_1_has_the_plain_rule_and_no_halves(tmp_path):
    entry = {"members": ["linear"], "alpha": [[2.0]], "gate": None}
    (tmp_path / "ensembles.json").write_text(json.dumps({"format": 1, "ensembles": {"erm": entry}}))
    ensemble = load_ensembles(tmp_path, [MEMBER])["erm"]
    assert ensemble.eval_logits().tolist() == [[2.0, 2.0]]
    assert (ensemble.rule.offsets, ensemble.halves, ensemble.fallback) == (None, (), None)
