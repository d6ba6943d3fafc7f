from dataclasses import replace

import pytest
import torch

from adame.data.sources.registry import DataParams, load_source
from adame.data.sources.wilds.catalog import find_benchmark
from adame.data.sources.wilds.dataset import read_dataset
from adame.evaluation.official import official
from adame.evaluation.report.blocks import blocks
from adame.evaluation.report.table import build_table
from adame.experiment.reporting.formats import submission_files, why_not_submit
from tests.data.wilds_layouts import write_fmow
from tests.evaluation.made_evaluations import make_replicates

SPLITS = ["id_val", "val", "id_test", "test"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_fmow(tmp_path_factory.mktemp("wilds"), size=8)


def evaluated(folder, count, **filters):
    root = folder.parent
    params = DataParams(source="wilds", dataset="fmow", path=str(root), **filters)
    examples = load_source(params, root, False, lambda *_: None, root / "hashes")
    replicates = []
    for one in make_replicates(examples, count, methods=["erm", "adame"]):
        found = official(params, root, examples, one.predictions)
        replicates.append(replace(one, evaluation=replace(one.evaluation, official=found)))
    return replicates


def test_wilds_finds_our_figures_in_the_submission_files(folder):
    replicates = evaluated(folder, 2)
    files, table = submission_files(replicates), build_table("paper-fmow", replicates)
    assert "3 seeds" in files.pop("submission/DO-NOT-SUBMIT.txt")
    assert why_not_submit(replicates[0], 3) is None
    assert len(files) == 2 * 4 * 2
    assert table.splits == SPLITS
    dataset = read_dataset(find_benchmark("fmow"), folder).official
    for row in table.rows:
        subset, theirs = dataset.get_subset(row.split), []
        for seed in (0, 1):
            name = f"fmow_split:{row.split}_seed:{seed}_epoch:best_pred.csv"
            lines = files[f"submission/{row.method}/fmow/{name}"].splitlines()
            predicted = torch.tensor([int(line) for line in lines])
            theirs.append(dataset.eval(predicted, subset.y_array, subset.metadata_array)[0])
        for metric, ours in {"acc_avg": row.average, "acc_worst_region": row.worst}.items():
            mean = pytest.approx((theirs[0][metric] + theirs[1][metric]) / 2, abs=1e-6)
            assert row.official[metric].mean == mean
            assert 1 - ours.mean == mean
        assert "Other" in row.domains
        assert (row.certificate is None) == (row.split in ("val", "test"))


def test_table_1_has_the_published_figures_under_ours(folder):
    shown = blocks(build_table("paper-fmow", evaluated(folder, 1)))
    average, worst, *_ = shown
    assert (average.title, worst.title) == ("Average accuracy (%)", "Worst-region accuracy (%)")
    assert worst.header == ["method", *SPLITS]
    assert [line.published for line in worst.lines] == [False, False, True, True, True]
    assert worst.lines[-1].cells[::4] == ["AdaME (published)", "40.46 ± 0.76"]


def test_a_subset_keeps_the_official_class_numbers_and_is_marked(folder):
    replicates = evaluated(folder, 1, classes=("crop_field", "zoo"))
    files = submission_files(replicates)
    assert "on a subset" in blocks(build_table("paper-fmow", replicates))[0].title
    assert "12 of the 18 rows" in files.pop("submission/DO-NOT-SUBMIT.txt")
    assert set("".join(files.values()).split()) == {"11", "61"}
