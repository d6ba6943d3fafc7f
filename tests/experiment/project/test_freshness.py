from dataclasses import replace
from importlib import metadata

import grimp
import pytest

from adame.experiment.params.sections import parse_params
from adame.experiment.project.freshness import stage_code, stage_weights
from adame.experiment.project.layout import STAGES
from adame.learners.frozen.learner import Frozen
from adame.learners.plugins.scikit import Sklearn
from adame.provenance import imports
from adame.provenance.imports import follow

TABLES = parse_params(
    "{data: {source: files}, methods: [erm, adame], train_q: {learner: {kind: linear}},"
    "finetune: {families: {trees: {kind: trees}}}}"
)


def test_no_stage_needs_the_slow_search_for_a_librarys_version(monkeypatch):
    monkeypatch.setattr(metadata, "packages_distributions", pytest.fail)
    imports._version.cache_clear()
    assert all("numpy" in stage_code(TABLES, stage).versions for stage in STAGES)


def stages_with(file):
    return {stage for stage in STAGES if f"adame/{file}" in stage_code(TABLES, stage).files}


def test_a_stage_rests_on_what_it_calls_and_on_no_other_learner_method_or_source():
    assert "finetune" in stages_with("core/mixtures.py")
    assert stages_with("learners/tabular/boosting.py") == {"tune", "finetune", "boost"}
    assert stages_with("evaluation/report/templates/report.css") == {"report"}
    for unused in ("learners/neural/networks.py", "methods/baselines/stumps.py", "jobs/cluster.py"):
        assert not stages_with(unused)
    assert not stages_with("data/sources/digits.py")
    assert "transformers" not in stage_code(TABLES, "finetune").versions
    # The data, which has not been read yet, decides whether its texts get this family.
    assert "finetune" in stages_with("learners/tfidf.py")


def with_row(**row):
    families = {"net": Frozen(pretrained=False), "svm": Sklearn("sklearn.svm:SVC")}
    finetune = replace(TABLES.finetune, families=families)
    return replace(TABLES, finetune=finetune, methods=({"method": "erm", **row},))


@pytest.mark.parametrize(
    "row",
    [
        {"params": {"net": {"model": "./local", "pretrained": True}}},
        {"params": {"pretrained": True}, "search": {"net.model": ["./local"]}},
        {"params": {"svm.params.start": {"from": ["local/weights"]}}},
        {"search": {"an_argument": [None, "local/weights"]}},
    ],
)
def test_weights_that_only_a_row_names_decide_the_stages_that_fit_it(row, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "local").mkdir()
    params, found = with_row(**row), []
    params = replace(params, tune=replace(params.tune, trials=2))
    for content in ("old", "newer"):
        (tmp_path / "local" / "weights").write_text(content)
        found.append({stage: stage_weights(params, stage) for stage in STAGES})
    assert {stage for stage in STAGES if found[0][stage] != found[1][stage]} == {"tune", "boost"}


def test_code_that_only_a_row_names_counts():
    assert "grimp" not in stage_code(with_row(), "boost").versions
    assert "grimp" in stage_code(with_row(params={"estimator": "grimp:Any"}), "boost").versions


@pytest.mark.parametrize("module", ["adame.learners.neural.networks", "adame.core.boosting"])
def test_the_imports_found_are_those_that_the_linter_finds(module):
    graph = grimp.build_graph("adame", exclude_type_checking_imports=True, cache_dir=None)
    plumbing = {"adame.core.arrays", "adame.errors", "adame.provenance.storage"}
    plumbing |= {"adame.provenance.plugins"}
    found = {name.removesuffix(".py").replace("/", ".") for name in follow([module]).files}
    found = {name for name in found if not name.endswith("__init__")}
    upstream = {
        item for item in graph.find_upstream_modules(module) if not graph.find_children(item)
    }
    assert found == (upstream - plumbing) | {module}
