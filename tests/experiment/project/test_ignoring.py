"""What `git add --all` takes in a project."""

import zipfile
from pathlib import Path

import pytest

from adame.data.images.decoding import IMAGE_SUFFIXES
from adame.experiment.project.ignoring import DATA_SUFFIXES, ignore_data, ignore_in_project
from tests.projects import adame, dvc, shell, write_table

STORED_MODELS = Path(__file__).parents[2] / "model" / "stored"


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("a,b\n")


def taken(folder):
    shell(folder, "git", "add", "--all").ok()
    return set(shell(folder, "git", "ls-files", "-z").ok().out.split("\0")) - {""}


@pytest.fixture
def repository(tmp_path):
    shell(tmp_path, "git", "init", "--quiet").ok()
    return tmp_path


def test_git_takes_no_data_that_is_there_or_comes_later(tmp_path):
    write_table(tmp_path / "rows")
    adame(tmp_path, "init", ".", "--data", "rows").ok()
    project_files = taken(tmp_path)
    assert "params.yaml" in project_files and "rows" not in project_files

    touch(tmp_path, "new.CSV", "in/a b.csv.gz", "in/x.xlsx", "ask.json", "scans/1.JPG", "out.txt")
    wanted = {"mine.py", "README.md", "requirements.txt", "results/table.csv", "results/a/b.png"}
    touch(tmp_path, *wanted)
    assert taken(tmp_path) == project_files | wanted


@pytest.mark.parametrize(
    ("place", "files", "other"),
    [
        ("my [data]", ["my [data]/a/one", "my [data]/labels.md"], "my d/one"),
        ("sites/part-*", ["sites/part-1", "sites/part-2"], "sites/read.py"),
        ("#1 *", ["#1 *"], "#1 x"),
        ("table.json", ["table.json"], "assessed/table.json"),
    ],
)
def test_the_training_data_is_ignored_whatever_it_is_called(repository, place, files, other):
    touch(repository, *files, other)
    ignore_data(repository, [repository / place], pytest.fail)
    assert taken(repository) == {".gitignore", other}


def test_dvc_can_still_track_a_file_in_the_data_folder(tmp_path):
    adame(tmp_path, "init", ".").ok()
    touch(tmp_path, "data/site/rows")
    ignore_data(tmp_path, [tmp_path / "data"], pytest.fail)
    dvc(tmp_path, "add", "data/site/rows").ok()
    assert {name for name in taken(tmp_path) if "data/" in name} == {"data/site/rows.dvc"}


def test_the_user_s_own_rules_prevail_and_stay(repository):
    (repository / ".gitignore").write_bytes(b"\xef\xbb\xbfconfig.json\r\n!public.csv\r\n")
    touch(repository, "config.json", "public.csv", "private.csv")
    ignore_data(repository, [], pytest.fail)
    once = (repository / ".gitignore").read_bytes()
    ignore_data(repository, [repository, repository.parent / "outside"], pytest.fail)
    assert (repository / ".gitignore").read_bytes() == once
    assert taken(repository) == {".gitignore", "public.csv"}


def test_an_earlier_project_gets_the_rules_and_hears_once_of_data_that_git_holds(tmp_path):
    write_table(tmp_path / "rows.csv")
    adame(tmp_path, "init", ".", "--data", "rows.csv").ok()
    (tmp_path / ".gitignore").write_text("/.adame/\n/outputs/\n")
    assert "rows.csv" in taken(tmp_path)
    touch(tmp_path, "later.csv")
    assert "`git rm --cached -- rows.csv`" in adame(tmp_path, "fingerprint").ok().err
    assert not adame(tmp_path, "fingerprint").ok().err
    assert "later.csv" not in taken(tmp_path)


def test_files_that_a_command_is_given_are_ignored_in_a_project_alone(repository):
    touch(repository, "p/stage.sh", "p/in/asked", "elsewhere/asked")
    names = "p/in/asked", "p/answers.out", "elsewhere/asked"
    ignore_in_project([repository / name for name in names], pytest.fail)
    touch(repository, "p/answers.out")
    assert taken(repository) == {"p/.gitignore", "p/stage.sh", "elsewhere/asked"}


def test_an_exported_model_is_taken_whole(repository):
    for archive in STORED_MODELS.glob("format-[!12]-*.zip"):
        with zipfile.ZipFile(archive) as opened:
            model = [name for name in opened.namelist() if name.startswith("model/")]
            opened.extractall(repository / archive.stem, model)
    files = [path for path in repository.glob("format-*/**/*") if path.is_file()]
    ignore_data(repository, [], pytest.fail)
    assert len(taken(repository)) - 1 == len(files) > 0


def test_every_image_that_we_read_counts_as_data():
    assert {suffix[1:] for suffix in IMAGE_SUFFIXES} <= set(DATA_SUFFIXES)
