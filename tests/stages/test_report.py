"""`evaluate` and `report` as commands, in a real project."""

import json
import re

import pandas as pd

from adame.experiment.reporting.formats import load_table, table_files
from adame.experiment.reporting.replicates import load_replicate
from tests.projects import DOMAINS, adame, record, shell, store, table


def test_each_row_s_run_holds_its_figures(finished):
    client = store(finished).client
    stored = load_replicate(finished / "outputs" / "evaluate" / "0")
    for row in table(finished)["rows"]:
        [run] = (client.get_run(item).data for item in row["runs"])
        assert run.metrics["test/worst_error"] == row["worst"]["mean"]
        assert run.metrics["test/certificate"] == row["certificate"]
        assert run.metrics["held_out/worst_error"] == row["held_out"]["mean"]
        [key] = (
            key for key, name in run.tags.items() if key[:7] == "domain." and name == DOMAINS[2]
        )
        assert run.metrics[f"test/error/{key[7:]}"] == row["domains"][DOMAINS[2]]["mean"]
        assert [stored.run_id(row["method"])] == row["runs"]


def test_results_hold_every_format_and_no_path(finished):
    results = finished / "results"
    for name, text in table_files(load_table(results)).items():
        assert (results / name).read_bytes() == text.encode()
    evaluation = finished / "outputs" / "evaluate" / "0" / "evaluation.json"
    for path in (*results.glob("table.*"), results / "report.html", evaluation):
        assert str(finished.parent) not in path.read_text()


def test_dvc_and_mlflow_get_the_held_out_figure_of_every_method(finished):
    metrics = json.loads((finished / "results" / "metrics.json").read_text())
    logged = store(finished).client.get_run(record(finished, "report").run.id).data.metrics
    for row in table(finished)["rows"]:
        assert metrics[row["method"]]["held_out/worst_error"] == row["held_out"]["mean"]
        assert logged[f"{row['method']}/held_out/worst_error"] == row["held_out"]["mean"]


def test_examples_reach_neither_results_nor_mlflow_nor_git(project):
    private = (project / ".adame" / "mistakes.html").read_text()
    values = set(re.findall(r"<td><bdi>(-?\d+\.\d{4,})</bdi></td>", private))
    assert len(values) > 3
    shared = [*(project / "results").rglob("*.*"), *(project / "mlartifacts").rglob("*.*")]
    assert [path.name for path in shared].count("report.html") == 2
    for path in shared:
        found = values & set(re.findall(r"-?\d+\.\d+", path.read_text(errors="replace")))
        assert len(found) < len(values) / 2, path  # a figure may equal a cell by chance
        assert path.name not in ("mistakes.html", "inspection.json")
    shell(project, "git", "check-ignore", ".adame/mistakes.html").ok()


def test_evaluate_shuffles_columns_for_every_method_and_the_page_ranks_them(finished):
    found = load_replicate(finished / "outputs" / "evaluate" / "0").evaluation
    assert list(found.importance) == list(found.methods)
    unmoved, moved = (pd.DataFrame(found.importance[name]) for name in ("majority", "adame"))
    assert sorted(moved.index) == sorted(DOMAINS) and not unmoved.to_numpy().any()
    assert (moved.max(axis=1) > 0.1).all()
    page = (finished / "results" / "report.html").read_text()
    assert "<title>data.csv" in page and "Which columns matter most" in page


def test_a_second_evaluation_reads_the_shuffled_scores_and_replaces_damaged_ones(finished, project):
    damaged, *others = sorted((project / ".adame/cache/importance").iterdir())
    whole, written = damaged.read_bytes(), [file.stat().st_mtime_ns for file in others]
    damaged.write_bytes(whole[:500] + bytes(100) + whole[600:])
    adame(project, "evaluate").ok()
    before, after = (load_replicate(at / "outputs/evaluate/0") for at in (finished, project))
    assert after.evaluation.importance == before.evaluation.importance
    assert damaged.read_bytes() == whole
    assert others and written == [file.stat().st_mtime_ns for file in others]


def test_report_prints_the_table_and_writes_the_same_bytes_again(finished, project):
    printed = adame(project, "report").ok().out
    lines = [line.split()[:3] for line in printed.splitlines()]
    for row in table(project)["rows"]:
        figures = (f"{row[name]['mean']:.3f}" for name in ("worst", "held_out"))
        assert [row["method"], *figures] in lines
    assert [line[:1] for line in lines].count(["method"]) == 1 and len(lines) < 25
    assert ".adame/mistakes.html" in printed
    files = [path for path in (finished / "results").rglob("*.*") if path.name != "run.json"]
    assert len(files) == 14
    for path in files:
        assert (project / path.relative_to(finished)).read_bytes() == path.read_bytes(), path.name


def test_the_advice_is_shown_logged_traced_and_exported(project):
    printed, found = " ".join(adame(project, "report").ok().out.split()), table(project)
    row, why = found["recommended"].values()
    assert row in ("q-ensemble/test", "adame/test"), "each domain has a rule of its own"
    for text in (printed, (project / "results" / "table.md").read_text()):
        assert why in text and found["curve_note"].partition(": ")[2] in text
    assert printed.endswith("Next: adame export DIR --row recommended")
    assert record(project, "report").run.tags["adame.recommended"] == row
    assert json.loads(adame(project, "trace", "recommended", "--json").ok().out)["target"] == row
    assert f"Verified {row}." in adame(project, "verify", "recommended").ok().out
    for name, lost in (("recommended", False), ("erm", True)):
        ran = adame(project, "export", "model", "--row", name, "--no-log").ok()
        assert ("erm is clearly behind" in ran.err, f"Exported {row}" in ran.out) == (
            lost,
            not lost,
        )
    adame(project, "predict", "model", "data.csv", "--coverage", 0.9, "--out", "sets.csv").ok()


def test_damaged_predictions_stop_the_report_and_keep_the_last_table(project):
    before = table(project)
    (project / "outputs" / "evaluate" / "0" / "predictions.npz").write_bytes(b"PK")
    ran = adame(project, "report")
    assert ran.code == 2
    assert "predictions.npz is damaged" in ran.err
    assert table(project) == before
