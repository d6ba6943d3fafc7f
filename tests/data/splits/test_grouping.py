import numpy as np
import pandas as pd
import pytest

from adame.data.schema import Columns
from adame.data.sources.files import read_examples
from adame.data.splits.grouping import group_copies
from adame.data.splits.splitting import SplitParams, make_partition
from tests.data.repeated_visits import visits
from tests.projects import SMALL, adame, run_stages, table


def written(folder, noise=0.03, **columns):
    frame, who, ill, site = visits(noise=noise)
    more = {name: make(who) for name, make in columns.items()}
    frame.assign(label=ill, domain=site, **more).to_csv(folder / "visits.csv", index=False)
    return folder / "visits.csv", who


def partition_of(path):
    return make_partition(group_copies(read_examples(path, Columns())), SplitParams(), 0)


@pytest.mark.parametrize("columns", [{}, {"patient": lambda who: who}], ids=["no id", "id"])
def test_a_patient_is_in_one_split_and_one_fold(tmp_path, columns):
    path, who = written(tmp_path, **columns)
    partition = partition_of(path)
    sides = pd.DataFrame({"split": partition.splits, "fold": partition.folds})
    assert (sides.groupby(who).nunique() == 1).all(axis=None)
    assert partition.copied_splits == ()


@pytest.mark.parametrize(
    "columns",
    [
        {"split": lambda who: np.where(np.arange(len(who)) % 3, "train", "test")},
        {"group": lambda who: np.arange(len(who)) // 2},
        {"noise": 0.25},
    ],
    ids=["given splits", "other groups", "blurred copies"],
)
def test_a_split_that_may_hold_copies_of_training_rows_is_marked(tmp_path, columns):
    assert partition_of(written(tmp_path, **columns)[0]).copied_splits == ("test",)


def test_splits_that_keep_patients_whole_are_not_marked(tmp_path):
    path, _ = written(tmp_path, split=lambda who: np.where(who % 3, "train", "test"))
    assert partition_of(path).copied_splits == ()


@pytest.mark.parametrize("divided", [False, True])
def test_a_project_certifies_new_patients_or_nothing(tmp_path, divided):
    split = {"split": lambda who: np.where(np.arange(len(who)) % 3, "train", "test")}
    path, _ = written(tmp_path, patient=lambda who: who + 100, **(split if divided else {}))
    options = [word for setting in SMALL for word in ("--set", setting)]
    adame(tmp_path, "init", "project", "--data", path, *options).ok()
    project = run_stages(tmp_path / "project")
    row = next(row for row in table(project)["rows"] if row["method"] == "adame")
    assert "near copies" in row["certificate_note"] if divided else row["certificate"] > 0.35
    assert (row["certificate"] is None) == divided
    adame(project, "export", "../model", "--no-log").ok()
    assert "patient" not in (tmp_path / "model" / "MLmodel").read_text()
    adame(project, "verify").ok()
