"""A limit that no model can meet, so that what is cut does not depend on the machine."""

import json
import re

import pytest

from tests.projects import adame, record, run_stages, set_params


def trained(ran):
    return set(re.findall(r"Trained ([\w-]+)", ran.ok().err))


@pytest.mark.slow
def test_a_cut_fit_is_rebuilt_as_it_was_and_more_time_trains_only_the_rest(project):
    families = "{linear: {kind: linear}, stiff: {kind: linear, penalty: 50}}"
    set_params(project, "time_limit=0.000001", f"finetune.families={families}")
    ran = adame(project, "finetune")
    assert not trained(ran) and "time_limit cut short: stiff" in ran.err
    cut = json.loads(record(project, "finetune").run.tags["adame.cut_short"])
    assert cut == ["stiff", "linear's experts"]

    ran = adame(run_stages(project, "train-q"), "verify", "--retrain").ok()
    assert "7 stages wrote the same bytes again" in ran.out

    set_params(project, "time_limit=3600")
    assert trained(adame(project, "finetune")) == {"stiff"}
    assert "adame.cut_short" not in record(project, "finetune").run.tags
    assert not trained(adame(project, "train-q"))
