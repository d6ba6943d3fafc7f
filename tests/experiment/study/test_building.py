"""`adame init --study`, and what keeps the projects in step with `study.yaml`. Nothing trains."""

import getpass

import pandas as pd
import pytest

from adame.errors import InputError
from adame.experiment.params.sections import read_params
from adame.experiment.params.yaml_file import parse_settings
from adame.experiment.project.layout import Project
from adame.experiment.study.building import Builder, is_edited
from adame.experiment.study.file import parse_study
from tests.projects import adame, shell, write_table

STUDY = """\
# Two tables.
set:
  split: {folds: 2}
  methods: [erm, {name: Ours, method: "mine:average"}]
datasets:
  first: {data: tables/a.csv}
  2024:
    data: tables/b.csv
    set: {split.folds: 4, data.classes: [no, yes]}
"""
PLUGIN = "import helper\n\n\ndef average(context):\n    return helper\n"


@pytest.fixture
def here(tmp_path):
    for name in ("a", "b"):
        write_table(tmp_path / "tables" / f"{name}.csv", (40, 40))
    (tmp_path / "mine.py").write_text(PLUGIN)
    (tmp_path / "helper.py").write_text("")
    (tmp_path / "plan.yaml").write_text(STUDY)
    return tmp_path


def init(here, *options):
    return adame(here, "init", "paper", "--study", "plan.yaml", *options)


def update(here, *settings):
    warnings = []
    Builder(Project.at(here / "paper"), lambda *_: None, warnings.append).update(
        parse_settings(settings)
    )
    return warnings


def params(here, name):
    return read_params(here / "paper" / name / "params.yaml")


def test_a_study_is_one_repository_with_a_project_for_each_data_set(here):
    init(here).ok()
    paper, first, second = here / "paper", params(here, "first"), params(here, "2024")
    assert (first.split.folds, second.split.folds) == (2, 4)
    assert first.split.min_domain_rows == 30, "a nested section keeps the recipe's other keys"
    assert (second.data.path, second.data.classes) == ("../../tables/b.csv", ("no", "yes"))
    assert first.recipe != second.recipe, "each has its own experiment"
    assert Project.at(paper / "first").cache == Project.at(paper).cache
    assert (paper / "study.yaml").read_text().startswith("# Two tables.\nformat: 1\n")

    assert shell(paper, "git", "status", "--porcelain").ok().out == ""
    held = shell(paper, "git", "ls-files").ok().out.split()
    assert {"mine.py", "helper.py", "2024/dvc.yaml"} <= set(held)
    assert [name for name in held if name.endswith(".dvc/config")] == [".dvc/config"]
    text = "".join((paper / name).read_text() for name in held)
    assert str(here) not in text and f"/{getpass.getuser()}/" not in text


@pytest.mark.parametrize(
    ("before", "after", "words"),
    [
        ("datasets:", "dataset:", "Did you mean 'datasets'"),
        ("first: {data", "first: {dta", "datasets.first: there is no 'dta'"),
        ("first: {data: tables/a.csv}", "first: {}", "datasets.first needs `data`"),
        ("first: {data: tables/a.csv}", "first: a.csv", "datasets.first must be a section"),
        ("first: {", "first: {recipe: tabulr, ", "datasets.first.recipe: "),
        ("first:", "results:", "datasets holds the name 'results'"),
        ("first:", "../first:", "datasets holds the name '../first'"),
        ("2024:", "FIRST:", "differs from another only in case"),
        ("2024:", "first:", "not valid YAML at line 7"),
        ("b.csv", "c.csv", "datasets.2024.data: "),
        ("folds: 2", "flods: 2", "set: There is no params key split.flods"),
        ("split.folds: 4", "split.folds: 0", "datasets.2024.set: split.folds is 0"),
        ("split.folds: 4", "data.label: lable", "datasets.2024: "),
        ("split.folds: 4", "tune: {trials: 2, by: val}", "datasets.2024: tune.by is val"),
        ("split.folds: 4", "tune: {trials: 2, by: domain}, data.domain: none", "has one domain"),
        ("mine:", "yours:", "needs the module yours"),
        ("[erm,", "[{name: erm, search: {leaves: {low: 9, high: 2}}},", "erm.search.leaves.low"),
        ("[erm,", "[{name: erm, search: {leafs: [2]}},", "erm.search: there is no 'leafs'"),
        ("set:\n  split", "reference: ours\nset:\n  split", "reference: there is no 'ours'"),
        ("set:\n  split", "format: 9\nset:\n  split", "has format 9"),
        ("first: {", "first: {published: {worst: {A: 0.1}}, ", "first.published.source"),
        ("first: {", "first: {published: {source: B, worst: {A: x}}, ", "published.worst.A is x"),
    ],
)
def test_a_bad_study_is_refused_by_its_key_and_nothing_is_written(here, before, after, words):
    (here / "plan.yaml").write_text(STUDY.replace(before, after, 1))
    ran = init(here)
    assert ran.code == 2 and words in ran.err, ran.err
    assert not (here / "paper").exists()


def test_a_file_from_windows_gives_the_same_study(here):
    (here / "plan.yaml").write_bytes(STUDY.replace("\n", "\r\n").encode("utf-8-sig"))
    init(here).ok()
    assert params(here, "2024").split.folds == 4


def test_settings_change_the_study_and_only_the_projects_that_they_concern(here):
    init(here).ok()
    untouched = (here / "paper/first/params.yaml").read_bytes()
    update(here, "datasets.2024.set.split.folds=3", f"datasets.new={{data: {here}/tables/a.csv}}")
    assert params(here, "2024").split.folds == 3
    assert params(here, "new").data.path == "../../tables/a.csv"
    assert (here / "paper/first/params.yaml").read_bytes() == untouched

    update(here, "methods=[adame]", "datasets.new=null")
    study = (here / "paper/study.yaml").read_text()
    assert list(parse_study(study).datasets) == ["first", "2024"]
    assert params(here, "first").methods == ("adame",)

    with pytest.raises(InputError, match=r"set: .*boost\.flor"):
        update(here, "boost.flor=1")
    assert (here / "paper/study.yaml").read_text() == study


def test_no_edit_by_hand_is_overwritten(here):
    init(here).ok()
    file = here / "paper/first/params.yaml"
    file.write_text(file.read_text().replace("folds: 2", "folds: 7"))
    update(here)
    assert is_edited(first := Project.at(file.parent)) and params(here, "first").split.folds == 7
    with pytest.raises(InputError, match=r"datasets\.first\.set"):
        update(here, "replicates=[1]")
    update(here, "datasets.first.set.split.folds=7")
    assert not is_edited(first) and params(here, "first").split.folds == 7

    (here / "paper/mine.py").write_text(PLUGIN + "# better\n")
    ran = init(here)
    assert ran.code == 2 and "would be lost" in ran.err
    assert (here / "paper/mine.py").read_text().endswith("# better\n")


def test_dated_rows_are_split_by_time_once_the_data_can_be_read(here):
    init(here).ok()
    update(here, "datasets.late={recipe: tabular, data: ../late.csv}")
    rows = pd.read_csv(write_table(here / "late.csv", (150, 150))).sample(frac=1, random_state=0)
    rows.assign(date=pd.date_range("2020-01-01", periods=300)).to_csv(
        here / "late.csv", index=False
    )
    assert "late: The column 'date' dates the rows" in update(here)[0]
    assert params(here, "late").data.time == "date"


def test_init_again_follows_the_original_files(here):
    init(here).ok()
    (here / "plan.yaml").write_text(STUDY + "  third: {data: tables/a.csv}\n")
    (here / "mine.py").write_text(PLUGIN + "# better\n")
    init(here).ok()
    assert params(here, "third").split.folds == 2
    assert (here / "paper/mine.py").read_text().endswith("# better\n")


def test_the_built_in_study_has_each_block_of_table_2(tmp_path):
    from adame.evaluation.report.published import published_for

    adame(tmp_path, "init", "paper", "--study", "paper-table2").ok()
    names = parse_study((tmp_path / "paper/study.yaml").read_text()).datasets
    sources = {published_for(params(tmp_path, name).recipe).source for name in names}
    assert len(sources) == 4 and all(source.startswith("Table 2") for source in sources)
