"""A project with a trunk, through every stage and into an exported folder."""

import zipfile

import pytest

from adame import load
from tests.learners.toy_tasks import toy
from tests.model.exported import assert_as_evaluated
from tests.projects import adame, run_stages


@pytest.mark.slow
def test_a_trunk_that_is_also_q_is_exported_once_and_predicts_as_evaluated(tmp_path):
    inputs, labels, domains = toy("text", 200)
    texts = [f"{text} {row}" for row, text in enumerate(inputs.items)]
    rows = (f"{t},c{c},d{d}\n" for t, c, d in zip(texts, labels, domains, strict=True))
    (tmp_path / "rows.csv").write_text("text,label,domain\n" + "".join(rows))
    trunk = "{kind: trunk, model: intfloat/e5-small-v2}"
    settings = ["smoke=true", "split.scheme=mixed", "methods=[erm, dfr, adanet, adame]"]
    settings += [f"finetune.families={{tuned: {trunk}}}", f"train_q.learner={trunk}"]
    options = [word for item in settings for word in ("--set", item)]
    adame(tmp_path, "init", "p", "--data", "rows.csv", *options).ok()
    run_stages(tmp_path / "p")
    adame(tmp_path / "p", "export", "../model").ok()
    assert_as_evaluated(tmp_path / "p", tmp_path / "model", texts)
    packed = zipfile.ZipFile(tmp_path / "model" / "models.zip").namelist()
    assert len({name.split("/")[1] for name in packed}) == 1
    assert len(load(tmp_path / "model").mixture(texts).sources) == 2
