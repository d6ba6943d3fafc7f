import csv
import io
import json
import re
from dataclasses import replace

import pytest
import torch
from markdown_it import MarkdownIt
from rich.cells import cell_len

from adame.data.sources.registry import DataParams, load_source
from adame.data.sources.wilds.catalog import find_benchmark
from adame.data.sources.wilds.dataset import read_dataset
from adame.evaluation.display import upper_limit, visible
from adame.evaluation.report.blocks import blocks, overview
from adame.evaluation.report.narrow import fitted
from adame.evaluation.report.table import build_table
from adame.evaluation.summary import official
from adame.experiment.reporting.formats import (
    load_table,
    submission_files,
    table_files,
    why_not_submit,
)
from tests.data.wilds_layouts import write_fmow
from tests.evaluation.made_evaluations import HOSTILE_DOMAINS, make_examples, make_replicates

SPLITS = ["id_val", "val", "id_test", "test"]


@pytest.fixture(scope="module")
def hostile():
    return build_table("made", make_replicates(make_examples(HOSTILE_DOMAINS), 2))


def files_of(recipe="made", examples=None, **options):
    return table_files(
        build_table(recipe, make_replicates(examples or make_examples(), 1, **options))
    )


@pytest.mark.parametrize("recipe", ["made", "paper-4v9"])
def test_table_json_is_enough_to_write_every_format_again(tmp_path, recipe):
    files = files_of(recipe, make_examples(HOSTILE_DOMAINS))
    (tmp_path / "table.json").write_bytes(files["table.json"].encode())
    assert table_files(load_table(tmp_path)) == files


def test_names_stay_text_in_markdown(hostile):
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(table_files(hostile)["table.md"])
    inline = [token for token in tokens if token.type == "inline"]
    kinds = {child.type for token in inline for child in token.children}
    assert kinds == {"text", "strong_open", "strong_close"}
    cells = {"".join(child.content for child in token.children) for token in inline}
    assert {visible(name) for name in HOSTILE_DOMAINS} <= cells


def test_names_stay_text_in_latex(hostile):
    text = table_files(hostile)["table.tex"].partition("\n")[2]
    ours = "begin end centering caption resizebox ifdim width linewidth else fi toprule midrule"
    escapes = "bottomrule pm textbf textbackslash textless textgreater textbar textasciitilde"
    assert set(re.findall(r"\\([a-zA-Z]+)", text)) <= {*f"{ours} {escapes} textasciicircum".split()}
    plain = re.sub(r"\\[&%$#_{}]|\$\\pm\$|\$-\$|\{%\n", "", text)
    assert not set(plain) & set("%$#_~^<|\x1b")
    for grid in re.findall(r"\\toprule(.*?)\\bottomrule", plain, re.DOTALL):
        assert len({line.count("&") for line in grid.split(r"\\")[:-1]}) == 1


def test_the_csv_has_exact_figures_and_no_formula(hostile):
    text = table_files(hostile)["table.csv"]
    assert not any(
        cell.startswith(("=", "@")) for line in csv.reader(io.StringIO(text)) for cell in line
    )
    for line, row in zip(csv.DictReader(io.StringIO(text)), hostile.rows, strict=True):
        assert (line["id"], float(line["worst_mean"])) == (row.id, row.worst.mean)
        assert [float(line[f"mean:{name}"]) for name in row.domains] == [
            domain.mean for domain in row.domains.values()
        ]


def test_a_smoke_run_is_marked_in_every_format():
    smoke, real = files_of(params={"smoke": True}), files_of()
    for name in ("table.md", "table.tex"):
        assert smoke[name].count("SMOKE") >= 3
        assert "SMOKE" not in real[name]
    assert next(csv.DictReader(io.StringIO(smoke["table.csv"])))["smoke"] == "True"
    assert json.loads(smoke["table.json"])["smoke"]
    assert json.loads(smoke["metrics.json"])["smoke"]


def test_published_figures_stand_beside_ours_and_are_no_row():
    files = files_of("paper-4v9")
    lines = files["table.md"].splitlines()
    assert (
        next(line for line in lines if line.startswith("| method")).split(" | ")[2]
        == "worst, as published"
    )
    assert (
        next(line for line in lines if line.startswith("| adame")).split(" | ")[2]
        == "0.064 ± 0.007"
    )
    assert "As published, not measured here: Table 2" in files["table.md"]
    assert json.loads(files["table.json"])["rows"] == json.loads(files_of()["table.json"])["rows"]
    assert "published" not in files_of()["table.md"]


def test_bold_marks_the_least_error_of_each_column():
    block = blocks(build_table("paper-4v9", make_replicates(make_examples(), 1)))[0]
    for column, heading in enumerate(block.header):
        bold = {line.cells[column] for line in block.lines if column in line.bold}
        errors = heading in ("worst", "uniform", "average", "east", "north", "west")
        assert bold == ({min(line.cells[column] for line in block.lines)} if errors else set())


def test_many_domains_are_listed_one_to_a_line():
    names = [f"user-{number}" for number in range(30)]
    files = files_of(examples=make_examples(names, size=16), methods=["erm", "adame"])
    assert all(f"\n| {name} | 8 | " in files["table.md"] for name in names)
    assert "user-29" not in files["table.tex"]


def test_a_withheld_certificate_says_why():
    files = files_of(examples=make_examples(shifted_splits=("test",)))
    assert "| withheld |" in files["table.md"]
    assert "not drawn from the domains as they were in training" in files["table.md"]
    assert all(row["certificate"] is None for row in json.loads(files["table.json"])["rows"])


def test_a_bound_is_never_rounded_down():
    assert [upper_limit(limit) for limit in (0.07601, 0.076, 1.0)] == ["0.077", "0.076", "1.000"]


@pytest.mark.parametrize("width", [80, 120, 400])
def test_a_narrow_terminal_loses_only_the_domains(hostile, width):
    block = overview(hostile)
    shown = fitted(block, width, str)
    assert sum(max(map(cell_len, cells)) + 2 for cells in shown.values()) - 2 <= width
    assert len(shown) == (len(block.header) if width == 400 else block.domain_columns.start)
    for column in list(shown)[1:]:
        means = [line.cells[column].split()[0] for line in block.lines]
        assert [cell.split()[0] for cell in shown[column][1:]] == means


def test_the_default_table_shows_its_domains_at_80_columns():
    examples = make_examples(("mnist", "mnist-m", "optdigits"))
    block = overview(build_table("digits", make_replicates(examples, 1, methods=["adame"])))
    assert len(fitted(block, 80, str)) == len(block.header)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_fmow(tmp_path_factory.mktemp("wilds"), size=8)


def evaluated(folder, count, **filters):
    root = folder.parent
    params = DataParams(source="wilds", dataset="fmow", path=str(root), **filters)
    examples = load_source(params, root, False, lambda *_: None, root / "hashes")
    replicates = []
    for item in make_replicates(examples, count, methods=["erm", "adame"]):
        found = official(params, root, examples, item.predictions)
        replicates.append(replace(item, evaluation=replace(item.evaluation, official=found)))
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
