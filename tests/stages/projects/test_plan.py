import json
import re
from functools import partial

import numpy as np
import pandas as pd
import pytest

from adame.data.sources.registry import load_source
from adame.experiment.params.sections import read_params
from adame.experiment.planning import forecast, rehearsal
from adame.experiment.planning.forecast import Forecast
from adame.experiment.planning.probes import Cost, Probe
from adame.jobs.queue import JobQueue
from adame.learners.kernels.descriptors import FilterBank
from adame.learners.tabular.linear import Linear
from tests.data.wilds_layouts import write_waterbirds
from tests.pipeline.wilds_projects import init
from tests.projects import SMALL, STAGES, adame, make_project, set_params, write_table

NETWORK = (
    "{kind: cnn, size: 8, width: 24, adapt: {epochs: 1, min_steps: 0, batch_size: 8}, "
    "train: {head_epochs: 0.2, epochs: 1, min_steps: 0, batch_size: 16}}"
)


def folder_bytes(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def plan(project, *options):
    return json.loads(adame(project, "plan", "--json", *options).ok().out)


@pytest.fixture(autouse=True)
def no_downloads(tmp_path, monkeypatch):
    monkeypatch.setenv("ADAME_DATA_HOME", str(tmp_path / "home"))


@pytest.fixture
def images(tmp_path, finished):
    write_waterbirds(tmp_path, copies=40, size=8)
    settings = (
        f"data.path={tmp_path}",
        f"finetune={{focus: 0.8, families: {{cnn: {NETWORK}}}}}",
        f"train_q.learner={NETWORK}",
        "replicates=[0]",
        "split.folds=2",
        "distill.keep=gate",
        "methods=[erm, group-dro, dfr, adame-student, adame]",
        "boost.weak_learner={calls: 0}",
    )
    return init(tmp_path / "project", "wilds-waterbirds", *settings, store_from=finished)


def test_the_plan_from_a_sample_has_the_jobs_rows_steps_and_disk_of_the_run(images, monkeypatch):
    monkeypatch.setattr(rehearsal, "_ROWS", 50)
    files = {path: path.read_bytes() for path in images.glob("*") if path.is_file()}
    planned = plan(images)
    assert {path: path.read_bytes() for path in images.glob("*") if path.is_file()} == files
    assert not (images / "outputs").exists()

    ran, original = {}, JobQueue.run

    def run(self, jobs):
        results = original(self, jobs)
        for job, result in zip(jobs, results, strict=True):
            if job.name.startswith("majority"):  # it costs nothing, so no plan lists it
                continue
            steps = result.trained.losses[-1][0] if job.name != "dfr" else None
            ran[job.name] = (len(job.task.rows), steps)
        return results

    monkeypatch.setattr(JobQueue, "run", run)
    for stage in STAGES[:6]:
        adame(images, stage).ok()
    assert {job["name"]: (job["rows"], job["steps"]) for job in planned["jobs"]} == ran

    needs = planned["needs"]
    stored = 2 * sum(folder_bytes(path) for path in (images / "outputs").glob("*/0/models"))
    stored += folder_bytes(images / ".adame" / "cache")  # The 2 is for DVC's cache.
    assert stored <= needs["disk"] <= 1.6 * stored
    assert needs["seconds"] >= sum(job["seconds"] for job in planned["jobs"]) > 0


def test_scoring_new_rows_is_priced_and_scoring_remembered_ones_is_free(images, monkeypatch):
    small = "{kind: patches, size: 8, side: 3, filters: 2, cells: 2, landmarks: 4}"
    set_params(images, f"finetune.families={{patches: {small}}}", f"train_q.learner={small}")
    set_params(images, "methods=[adame]")
    described, original = [], FilterBank.describe

    def describe(self, pixels):
        described.append(len(pixels))
        return original(self, pixels)

    monkeypatch.setattr(FilterBank, "describe", describe)
    params = read_params(images / "params.yaml")
    examples = load_source(params.data, images, False, lambda *_: None)
    found = Forecast(examples, params, clock=lambda: sum(described))
    found.measure(lambda *_: None)
    members = [found.listed(item) for item in found.jobs.values() if item.stage == "finetune"]
    assert members[0]["seconds"] >= 2 * members[0]["rows"]  # its own fold, and the one held out
    assert members[-1]["seconds"] == 0


def test_a_batch_too_large_for_memory_names_the_key_to_set(images, monkeypatch):
    import psutil

    real = psutil.virtual_memory()
    monkeypatch.setattr(psutil, "virtual_memory", lambda: real._replace(total=1 << 20))
    said = adame(images, "plan", "--set", "methods=[erm]").ok().out
    assert "--set finetune.families.cnn.train.micro_batch_size=2" in said
    assert "--set train_q.learner.adapt.micro_batch_size=2" in said


def test_paper_fmow_is_planned_before_its_data_is_downloaded(tmp_path):
    found = plan(init(tmp_path / "fmow", "paper-fmow"), "--no-timing")
    stages = [job["stage"] for job in found["jobs"]]
    # `erm` is the first all-region network, so it adds no job.
    assert stages == ["finetune"] * 30 + ["train_q"] * 5 + ["distill"]
    assert sum(job["steps"] for job in found["jobs"]) == 5 * 123_000 + 30 * 60_000 + 6000
    assert found["stand_in"] and found["needs"] is None
    assert not (tmp_path / "home").exists()


def test_table_learners_are_timed_and_candidates_are_marked_as_optional(tmp_path):
    project = make_project(tmp_path / "project", "boost.weak_learner.calls=1")
    set_params(project, "methods=[erm, dfr, multiboost, adame]", "baselines.stumps=5")
    jobs = plan(project)["jobs"]
    assert all(job["seconds"] > 0 and job["steps"] is None for job in jobs)
    marked = [bool(re.search("#|^curve-", job["name"])) for job in jobs]
    assert [job["optional"] for job in jobs] == marked
    assert any(job["optional"] for job in jobs)


@pytest.mark.parametrize("by", ["held-out", "domain"])
def test_the_plan_has_the_jobs_of_each_trial(tmp_path, by):
    project = make_project(tmp_path / "project", "methods=[erm]", f"tune={{trials: 3, by: {by}}}")
    params = read_params(project / "params.yaml")
    planned = Forecast(load_source(params.data, project, False, lambda *_: None), params)
    planned.measure(lambda *_: None, patience=0)
    jobs = map(planned.listed, planned.jobs.values())
    trials = [job for job in jobs if job["name"].startswith("trial 2 of erm")]
    assert len(trials) == {"held-out": 2, "domain": 3 * (2 + 1)}[by]  # folds, and all of a turn
    assert all(job["stage"] == "tune" and job["seconds"] > 0 for job in trials)
    assert adame(project, "plan", "--no-timing").ok().out.count("all trials") == 1


def test_a_bad_setting_is_refused_by_name(tmp_path):
    refused = adame(make_project(tmp_path / "project"), "plan", "--set", "split.flods=3")
    assert refused.code == 2 and "split.folds" in refused.err


def test_noise_gives_a_line_no_negative_term():
    def line(at_2, at_8):
        probe = Probe(None, None, None, None, {2: Cost(at_2, 0, 0), 8: Cost(at_8, 0, 0)})
        return probe.at(0).fit, probe.at(128).fit

    assert line(3.0, 6.0) == (2, 66)
    assert line(3.0, 2.0) == (2, 2)
    assert line(0.1, 4.0) == (0, 64)


def test_init_prices_the_table_that_it_is_given(tmp_path, monkeypatch):
    """On a clock that counts the rows fitted, ten times the rows cost ten times as much."""
    fitted, original = [], Linear.fit

    def fit(self, task, *others):
        fitted.append(len(task.rows))
        return original(self, task, *others)

    monkeypatch.setattr(Linear, "fit", fit)
    monkeypatch.setattr(forecast, "Forecast", partial(Forecast, clock=lambda: sum(fitted)))
    hours = []
    for rows in 4000, 40_000:
        x = np.random.default_rng(0).normal(size=rows)
        table = pd.DataFrame({"x": x, "label": x > 0, "domain": np.resize(["a", "b"], rows)})
        table.to_csv(tmp_path / "own.csv", index=False)
        said = adame(
            tmp_path,
            *("init", f"project-{rows}", "--data", "own.csv", "--set", "methods=[erm]"),
            *("--set", "finetune.families={linear: {kind: linear}}"),
            *("--set", "train_q.learner={kind: linear}"),
        ).ok()
        count, unit = re.search(r"about (\S+) (\S+) of training", said.out).groups()
        assert f"these {rows:,} rows" in " ".join(said.out.split())
        hours.append(float(count) * {"h": 1, "days": 24}[unit])
    assert hours[1] / hours[0] == pytest.approx(10, rel=0.1)


def test_init_prices_a_method_that_reads_a_file_of_the_project(tmp_path):
    (project := tmp_path / "project").mkdir()
    (project / "notes.txt").write_text("")
    (project / "reading.py").write_text(
        "from adame.methods.baselines.single import erm\n"
        "def method(context, file=''):\n"
        "    with open(file):\n"
        "        return erm(context)\n"
    )
    data = write_table(tmp_path / "data.csv", (60, 60))
    settings = *SMALL, "methods=[{method: 'reading:method', params: {file: notes.txt}}]"
    options = [word for setting in settings for word in ("--set", setting)]
    assert "Cost: about" in adame(tmp_path, "init", project, "--data", data, *options).ok().out


def test_a_time_limit_leaves_the_learning_curve_out_of_the_plan(tmp_path):
    project = make_project(tmp_path / "project")
    for settings, planned in (((), True), (("--set", "time_limit=600"), False)):
        assert (
            "curve-" in adame(project, "plan", "--no-timing", "--json", *settings).ok().out
        ) == planned
