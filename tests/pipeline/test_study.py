"""Follows the tutorial on studies, with the real DVC. The other tests share its study."""

import json
import re
import runpy
import shlex
import shutil
import zipfile
from contextlib import chdir
from pathlib import Path

import pytest
from scipy.stats import gmean, rankdata

from adame.experiment.project.records import read_record
from tests.pipeline.terminal import open_terminal
from tests.projects import SMALL, adame, all_runs, copy_project, shell, table

pytestmark = pytest.mark.slow

TUTORIALS = Path(__file__).parents[2] / "docs" / "tutorials"
DATASETS = ("patients", "loans", "fields")
CHEAP = (
    *(setting for setting in SMALL if not setting.startswith(("methods", "finetune.families"))),
    "finetune.families={linear: {kind: linear}}",
    "replicates=[0]",
    "tune.trials=2",
    "baselines.cross_fit=false",
    "boost.learning_curve=false",
)


@pytest.fixture(scope="module")
def terminal(tmp_path_factory):
    """Three stages of each data set need torch, which takes longer to import than to use."""
    with open_terminal(tmp_path_factory.mktemp("bin"), "torch._dynamo", "optuna") as opened:
        yield opened


@pytest.fixture(scope="module")
def paper(terminal, tmp_path_factory):
    """A terminal in the tutorial's study, with all committed. Do not change it."""
    sh = terminal.cd(tmp_path_factory.mktemp("study"))
    with chdir(sh.folder):
        runpy.run_path(str(TUTORIALS / "samples.py"), run_name="__main__")
    text = (TUTORIALS / "study.md").read_text()
    for language, block in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        if language != "sh":
            (sh / block.split()[1]).write_text(block)
            continue
        for line in block.splitlines():
            if line.startswith("cd "):
                sh = sh.cd(sh / line[3:])
                continue
            cheap = (word for setting in CHEAP for word in ("--set", setting))
            sh(f"{line} {shlex.join(cheap)}" if " init " in line else line).ok()
    sh.commit()
    return sh


@pytest.fixture
def copy(paper, tmp_path):
    return paper.cd(copy_project(paper.folder.parent, tmp_path / "copy") / "paper")


def cells(sh):
    return {row["id"]: row for row in table(sh.folder)["rows"]}


def test_a_new_loss_is_tuned_and_stands_in_a_latex_table_over_three_data_sets(paper):
    assert len((paper / "mine.py").read_text().splitlines()) < 20
    ours = [cells(paper)[f"{name}/Ours/test"] for name in DATASETS]
    assert all(row["trials"] == 2 and {"margin", "weight"} <= {*row["params"][0]} for row in ours)
    latex = (paper / "results/table.tex").read_text()
    assert "method & patients & loans & fields & mean rank" in latex
    line = next(line for line in latex.splitlines() if line.startswith("Ours &"))
    assert re.findall(r"[\d.]+", line)[:3] == [f"{row['worst']['mean']:.3f}" for row in ours]
    assert "error (fields: RMSE)" in latex
    [cost] = (method for method in table(paper.folder)["methods"] if method["method"] == "Ours")
    assert cost["tuning_flops"] == sum(row["tuning_flops"] for row in ours) > cost["flops"]


def test_the_latex_compiles(paper, tmp_path):
    if not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not installed")
    shutil.copy(paper / "results/table.tex", tmp_path)
    start = r"\documentclass{article}\usepackage{booktabs,graphicx}"
    document = start + r"\begin{document}\input{table}\end{document}"
    shell(tmp_path, "pdflatex", "-halt-on-error", document).ok()


def test_every_cell_verifies_from_the_bundle(paper, tmp_path):
    with zipfile.ZipFile(paper.folder.parent / "paper.zip") as bundle:
        bundle.extractall(tmp_path)
    unpacked = next(tmp_path.rglob("study.yaml")).parent
    assert f"Verified {len(cells(paper))} rows" in adame(unpacked, "verify").ok().out


def test_ranks_bold_figures_and_intervals_follow_from_the_rows(paper):
    found, rows = table(paper.folder), cells(paper)
    methods = [standing["method"] for standing in found["methods"]]
    worst = [[rows[f"{name}/{m}/test"]["worst"]["mean"] for m in methods] for name in DATASETS]
    ranks = rankdata(worst, axis=1).mean(axis=0)
    assert [standing["mean_rank"] for standing in found["methods"]] == pytest.approx(ranks)
    markdown = (paper / "results/table.md").read_text().split("\n## ")[1]
    assert all(f"**{min(column):.3f}**" in markdown for column in worst)

    ratios = [column[methods.index("Ours")] / column[methods.index("adame")] for column in worst]
    ratio = found["methods"][methods.index("adame")]["reference_over_this"]
    assert ratio["low"] < ratio["mean"] == pytest.approx(gmean(ratios))
    gap, mirrored = found["reference_less_this"]["loans/adame/test"], rows["loans/Ours/test"]
    assert -gap["low"] == pytest.approx(mirrored["adame_less_this"]["worst"]["high"])


def test_all_runs_are_in_one_store_and_git_holds_no_path(paper):
    stores = [file.relative_to(paper.folder) for file in paper.folder.rglob("mlflow.db")]
    assert stores == [Path("mlflow.db")]
    runs = {run.info.run_id: run for run in all_runs(paper.folder)}
    assert all(run in runs for row in cells(paper).values() for run in row["runs"])
    joined = runs[read_record(paper / "results").run.id]
    assert "Ours/mean_rank" in joined.data.metrics
    assert len({run.info.experiment_id for run in runs.values()}) == len(DATASETS) + 1
    assert paper(f"git grep --fixed-strings {paper.folder.parent}").code == 1


def test_trace_and_compare_take_cells(paper):
    def asked(*words):
        return json.loads(adame(paper.folder, *words, "--json").ok().out)

    rows, traced = cells(paper), asked("trace", "loans/Ours/test")
    assert (traced["target"], traced["data"]["name"]) == ("loans/Ours/test", "loans.csv")
    assert asked("trace", rows["fields/adame/test"]["runs"][0])["data"]["name"] == "fields.csv"

    found = asked("compare", "loans/adame/test", "loans/Ours/test")["overall"]["worst"]
    expected = [rows[f"loans/{method}/test"]["worst"]["mean"] for method in ("adame", "Ours")]
    assert [found["a"], found["b"]] == pytest.approx(expected)
    same = asked("compare", "HEAD", "workspace", "--row", "loans/Ours/test")
    assert same["a"]["runs"] == same["b"]["runs"] == rows["loans/Ours/test"]["runs"]
    for words in (["trace", "laons/Ours/test"], ["verify", "loans/ours/test"], ["compare", "HEAD"]):
        assert adame(paper.folder, *words).code == 2


@pytest.mark.parametrize(
    ("name", "cell"), [("table.json", "loans/Ours/test"), ("table.tex", "loans")]
)
def test_verify_finds_an_edited_cell(copy, name, cell):
    figure = cells(copy)["loans/Ours/test"]["worst"]["mean"]
    file, text = copy / "results" / name, repr(figure) if name.endswith("json") else f"{figure:.3f}"
    file.write_text(file.read_text().replace(text, "0.001"))
    ran = adame(copy.folder, "verify", cell)
    assert ran.code == 1 and f"BROKEN  study        results/{name}" in ran.out


def test_only_what_is_new_trains_and_a_failure_stops_no_other_data_set(copy):
    before, study = cells(copy), copy / "study.yaml"
    (copy.folder.parent / "patients.csv").write_text("nothing,of\nthe,kind\n")
    text = study.read_text().replace(
        "datasets:\n",
        "datasets:\n  more: {data: ../loans.csv, set: "
        "{data.label: repaid, data.domain: none, methods: [erm], tune.trials: 0}}\n",
    )
    study.write_text(
        text.replace(
            "data.domain: branch",
            "data.domain: branch, methods: "
            '[erm-network, {name: Ours, method: "mine:loss", params: {margin: 0.1}}, adame, '
            "{name: reweight, search: {}}]",
        )
    )
    ran = copy("dvc repro", ADAME_VERBOSE="1")
    assert ran.code and "failed, and are not in the table: patients." in ran.err

    after = cells(copy)
    assert table(copy.folder)["failed"] == ["patients"]
    assert {row["dataset"] for row in after.values()} == {"more", "loans", "fields"}
    assert not any(standing["mean_rank"] for standing in table(copy.folder)["methods"])
    assert "For fields: Trained on the built-in" in (copy / "results/table.md").read_text()
    assert after["fields/Ours/test"] == before["fields/Ours/test"]
    assert after["loans/Ours/test"]["worst"] == before["loans/Ours/test"]["worst"]
    trained = re.findall(r"Trained (.*) in ", ran.err.partition("loans (3 of 4)")[2])
    assert trained and all("reweight" in name for name in trained)

    plots = json.loads(copy("dvc plots diff --json").ok().out)
    [overlay] = plots["data"]["results/charts/loans.json"]
    assert set(overlay["revisions"]) == {"HEAD", "workspace"}
