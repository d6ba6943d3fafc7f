import json

import numpy as np
import pandas as pd
import pytest
import typer
from adame_stages.projects.inspect import inspect as inspect_command
from typer.testing import CliRunner

from adame.data.inspection import inspect
from adame.data.schema import Columns
from adame.data.sources.files import read_examples


@pytest.fixture
def frame():
    random = np.random.default_rng(0)
    x = random.normal(size=200)
    return pd.DataFrame(
        {
            "x": x,
            "ward": random.choice(["east", "west"], 200),
            "label": np.where(x + random.normal(size=200) > 0, "yes", "no"),
            "domain": ["a", "b"] * 100,
        }
    )


@pytest.fixture
def warnings(tmp_path):
    def warnings(frame):
        frame.to_csv(tmp_path / "a.csv", index=False)
        return "\n".join(inspect(read_examples(tmp_path / "a.csv", Columns())).warnings)

    return warnings


def run(*arguments):
    app = typer.Typer()
    app.command()(inspect_command)
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    return result.stdout


def test_sound_data_has_no_warning(frame, warnings):
    assert warnings(frame) == ""


@pytest.mark.parametrize(
    "leak",
    [
        lambda frame: frame["label"].map({"yes": "treated", "no": "sent home"}),
        lambda frame: (frame["label"] == "yes") * 1,
        lambda frame: ((frame["label"] == "yes") ^ (frame.index == 7)) * 1,
        lambda frame: (frame["label"] == "yes") * 100 + frame["x"],
        lambda frame: frame["x"].where(frame["label"] == "yes"),
    ],
)
def test_a_feature_that_gives_the_label_away(frame, warnings, leak):
    assert "Column 'bill' gives the label away" in warnings(frame.assign(bill=leak(frame)))


def test_test_labels_play_no_part_in_finding_leaks(frame, warnings):
    split = np.where(frame.index < 40, "train", "test")
    bill = frame["label"].where(split == "test", "same")
    assert "gives the label away" not in warnings(frame.assign(split=split, bill=bill))


def test_values_that_no_other_row_has_give_nothing_away(frame, warnings):
    usual = (frame["label"] == "yes") & (frame.index % 5 > 0)
    filler = pd.concat([frame[usual]] * 3)
    rare = frame[~usual].assign(ward=lambda rows: [f"stop {n}x" for n in rows.index])
    rare["label"] = np.resize(["yes", "yes", "no"], len(rare))
    assert "label away" not in warnings(pd.concat([filler, rare]))


def test_what_is_constant_within_a_group_gives_nothing_away(frame, warnings):
    visits = pd.concat([frame.assign(group=frame.index, bed=[f"b{n}" for n in frame.index])] * 12)
    assert "label away" not in warnings(visits)


@pytest.mark.parametrize("wild", [1e6, -9999])
def test_a_wild_label_is_named_by_its_row(frame, tmp_path, wild):
    def warnings(labels):
        frame.assign(label=labels).to_csv(tmp_path / "a.csv", index=False)
        return inspect(read_examples(tmp_path / "a.csv", Columns(task="regression"))).warnings

    skewed = np.exp(np.random.default_rng(1).normal(3, 1.5, len(frame)))
    assert warnings(skewed) == ()
    (warning,) = warnings(np.where(frame.index == 40, wild, frame["x"] + skewed.clip(0, 50)))
    assert f"row 42, the label {wild:.0f} is over ten times as far" in warning


def test_duplicates_and_groups_across_splits(frame, warnings):
    copied = pd.concat([frame.assign(split="train"), frame[:3].assign(split="test")])
    assert "Duplicates across splits: 6 examples" in warnings(copied)
    assert "groups that span splits" in warnings(copied.assign(group=copied.index))


def test_weak_domains_and_near_names(frame, warnings):
    frame.loc[0, ["domain", "label"]] = ["a.", "no"]
    found = warnings(frame)
    assert "Tiny domains, of under 30 examples: 'a.' (1)" in found
    assert "Classes missing from domain 'a.': 'yes'" in found
    assert "'a', 'a.' look alike" in found


def test_the_command_prints_names_as_they_are(frame, tmp_path):
    frame = frame.replace({"a": "[bold]a[/x]", "yes": ":smile:"})
    frame.to_csv(tmp_path / "a.csv", index=False)
    printed = run(tmp_path / "a.csv", "--ignore", "ward")
    assert all(text in printed for text in ("[bold]a[/x]", ":smile:", "Note: column 'ward'"))


def test_the_command_prints_json_for_the_heart_data(shared_data):
    path = shared_data / "heart.csv"
    found = json.loads(run(path, "--label", "disease", "--domain", "hospital", "--json"))
    assert (found["examples"], found["classes"]) == (920, {"no": 411, "yes": 509})
    assert (found["domains"]["Zurich"], len(found["numeric"]), found["skipped"]) == (123, 13, [])
    assert found["counts"]["Zurich"] == {"no": 8, "yes": 115}
