"""Each WILDS recipe through every stage, on small data in its real layout."""

import json

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch

from adame.data.sources.wilds.catalog import BENCHMARKS
from adame.data.sources.wilds.shims import open_dataset
from adame.evaluation.report.table import build_table
from adame.experiment.project.layout import Project
from adame.experiment.reporting.formats import submission_files
from adame.experiment.reporting.replicates import load_replicates
from tests.data.wilds_layouts import WRITERS, write_amazon, write_fmow
from tests.pipeline.wilds_projects import SMALL_NFNETS, init
from tests.projects import STAGES, adame, copy_project, run_stages, table

QUICK = ("replicates=[0]", "methods=[adame]", "distill.gamma=0", "boost.weak_learner.calls=0")
FMOW_SPLITS = {"id_val", "id_test", "val", "test"}


def wilds_says(root, name, split, submitted):
    """wilds' own figures for the text of a submission file, and its domain of each row."""
    dataset = open_dataset(BENCHMARKS[name], root)
    subset = dataset.get_subset(split)
    predictions = torch.tensor([int(line) for line in submitted.splitlines()])
    found, _ = dataset.eval(predictions, subset.y_array, subset.metadata_array)
    domains = subset.metadata_array[:, dataset.metadata_fields.index(BENCHMARKS[name].domain)]
    return found, domains.numpy(), (predictions != subset.y_array).numpy()


@pytest.fixture(scope="module")
def fmow(tmp_path_factory, finished):
    """`paper-fmow` as a smoke run of small NFNets, with images that they cannot all get right."""
    folder = tmp_path_factory.mktemp("fmow") / "project"
    images = sorted((write_fmow(folder / "data") / "images").iterdir())
    rng = np.random.default_rng(0)
    for source, target in rng.choice(images, (len(images) // 3, 2)):
        target.write_bytes(source.read_bytes())
    settings = ("data.path=data", "smoke=true", "replicates=[0]", *SMALL_NFNETS)
    return run_stages(init(folder, "paper-fmow", *settings, store_from=finished))


def test_table_1_equals_wilds_own_eval_of_the_submission_files(fmow):
    rows = table(fmow)["rows"]
    assert {(row["method"], row["split"]) for row in rows} == {
        (method, split)
        for method in ("majority", "erm", "adanet", "adame")
        for split in FMOW_SPLITS
    }
    for row in rows:
        name = f"fmow_split:{row['split']}_seed:0_epoch:best_pred.csv"
        submitted = (fmow / "results" / "submission" / row["method"] / "fmow" / name).read_text()
        found, _, _ = wilds_says(fmow / "data", "fmow", row["split"], submitted)
        assert 1 - row["average"]["mean"] == pytest.approx(found["acc_avg"], abs=1e-6)
        assert 1 - row["worst"]["mean"] == pytest.approx(found["acc_worst_region"], abs=1e-6)
        for metric in ("acc_avg", "acc_worst_region"):
            assert row["official"][metric]["mean"] == pytest.approx(found[metric])
        for region, ours in row["domains"].items():
            assert 1 - ours["mean"] == pytest.approx(found[f"acc_region:{region}"], abs=1e-6)
        assert "Other" in row["domains"]
        assert (row["certificate"] is None) == (row["split"] in ("val", "test"))
        assert row["networks"] > 0
    assert any(row["worst"]["mean"] > row["average"]["mean"] > 0 for row in rows)


def test_a_smoke_run_marks_its_tables_and_its_submission(fmow):
    assert table(fmow)["smoke"] is True
    for name in ("table.md", "table.tex", "table.csv", "report.html"):
        assert "smoke" in (fmow / "results" / name).read_text().lower(), name
    assert "smoke" in (fmow / "results" / "submission" / "DO-NOT-SUBMIT.txt").read_text()
    assert "40.46" in (fmow / "results" / "table.md").read_text()


def test_a_changed_or_missing_image_is_noticed_and_a_touched_one_is_not(fmow, tmp_path):
    project = copy_project(fmow, tmp_path / "project")
    image = project / "data" / "fmow_v1.1" / "images" / stored_files(project)[0]

    def dependency():
        adame(project, "fingerprint").ok()
        return (project / "outputs" / "fingerprint" / "download.json").read_text()

    before, content = dependency(), image.read_bytes()
    image.write_bytes(content)
    assert dependency() == before
    image.write_bytes(content[:-1] + b"x")
    assert dependency() != before
    assert "the data changed" in adame(project, "finetune").err
    image.unlink()
    assert dependency() != before
    refused = adame(project, "download")
    assert refused.code == 2 and image.name in refused.err
    assert table(project) == table(fmow)


def stored_files(project):
    files = pq.read_table(project / "outputs" / "download" / "inputs.parquet")["file"]
    return [name.rpartition("/")[2] for name in files.to_pylist()]


def evaluated(folder, recipe, finished, *settings):
    """Every stage but `report`, whose plots take longer than the rest."""
    settings = (f"data.path={folder}", *QUICK, *settings)
    project = init(folder / "project", recipe, *settings, store_from=finished)
    for stage in STAGES[:-1]:
        adame(project, stage).ok()
    return project, load_replicates(Project.at(project), [0])


def check_against_wilds(root, name, metric, replicates):
    files = submission_files(replicates)
    rows = build_table(name, replicates).rows
    for row in rows:
        file = f"{name}_split:{row.split}_seed:0_epoch:best_pred.csv"
        submitted = files[f"submission/{row.method}/{name}/{file}"]
        found, domains, wrong = wilds_says(root, name, row.split, submitted)
        assert row.official[metric].mean == pytest.approx(float(found[metric]))
        errors = [wrong[domains == domain].mean() for domain in np.unique(domains)]
        assert sorted(ours.mean for ours in row.domains.values()) == pytest.approx(sorted(errors))
        assert (row.certificate is None) == (row.split in BENCHMARKS[name].shifted_splits)
    return {row.split: row for row in rows}


def experts_of(project):
    partition = project / "outputs" / "split" / "0" / "partition.json"
    return json.loads(partition.read_text())["domain_names"]


@pytest.mark.parametrize(
    ("recipe", "metric", "experts"),
    [
        ("fmow-best", "acc_worst_region", 5),
        ("wilds-camelyon17", "acc_avg", 3),
        ("wilds-iwildcam", "F1-macro_all", 4),
        ("wilds-waterbirds", "adj_acc_avg", 2),
        ("wilds-celebA", "acc_wg", 2),
    ],
)
def test_each_image_recipe_reports_the_figures_of_wilds(
    tmp_path, finished, recipe, metric, experts
):
    name = "fmow" if recipe == "fmow-best" else recipe.removeprefix("wilds-")
    WRITERS[name](tmp_path, **({"copies": 1} if name == "iwildcam" else {}))
    project, replicates = evaluated(tmp_path, recipe, finished, "smoke=true")
    rows = check_against_wilds(tmp_path, name, metric, replicates)
    assert len(experts_of(project)) == experts
    if name in ("camelyon17", "iwildcam"):
        assert not set(rows["test"].domains) & {*rows["id_val"].domains, *experts_of(project)}


def test_hundreds_of_reviewers_get_four_experts_and_are_each_reported(tmp_path, finished):
    write_amazon(tmp_path, copies=1, users=200)
    # A smoke run would keep only ten of them, so the encoder is made small by hand.
    encoder = (
        "finetune.families.distilbert={kind: encoder, pretrained: false, max_tokens: 8, "
        "train: {head_steps: 0, steps: 3}, adapt: {steps: 1}}"
    )
    project, replicates = evaluated(tmp_path, "wilds-amazon", finished, encoder, "split.folds=2")
    rows = check_against_wilds(tmp_path, "amazon", "10th_percentile_acc", replicates)
    assert len(experts_of(project)) == 4
    assert len(rows["test"].domains) == len(rows["id_test"].domains) == 50
    assert not set(rows["test"].domains) & set(rows["id_test"].domains)
