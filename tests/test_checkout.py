"""The checkout's generated files, its docs' links, and what installs from it."""

import re
import shutil
import sys
import zipfile
from collections import Counter
from itertools import chain
from pathlib import Path

import pytest

from adame.experiment.project.creating import IGNORE_FILES
from adame.experiment.project.ignoring import data_rules
from adame.provenance.source import source_files
from tests.projects import shell
from tools.generate import generated_files

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("name", list(generated_files()))
def test_a_generated_file_is_up_to_date(name):
    assert (ROOT / name).read_text(encoding="utf-8") == generated_files()[name], "make generate"


def test_the_checkout_ignores_all_that_a_project_does():
    assert (ROOT / ".gitignore").read_text().startswith(data_rules())
    for name, lines in IGNORE_FILES.items():
        assert set(lines) <= set((ROOT / name).read_text().splitlines())


def test_no_class_name_is_used_twice():
    files = (ROOT / name for name in source_files() if name.endswith(".py"))
    found = (re.findall(r"(?m)^class (\w+)", file.read_text(encoding="utf-8")) for file in files)
    assert [name for name, count in Counter(chain(*found)).items() if count > 1] == []


def test_links_in_the_docs_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]:
        text = page.read_text(encoding="utf-8")
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name} links to {path}"
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8"))
                anchors = [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
                assert anchor in anchors, f"{page.name} links to {path}#{anchor}"


def test_the_wheel_holds_every_source_file_and_writes_a_project(tmp_path):
    source = tmp_path / "source"
    for name in ("adame", "stages"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    shell(source, sys.executable, "-m", "build", "--wheel", "--no-isolation").ok()
    [wheel] = source.glob("dist/*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
        packed = {name.replace("adame_stages/", "stages/") for name in archive.namelist()}
    assert set(source_files()) <= packed

    env = {"PYTHONPATH": str(tmp_path / "site")}
    where = shell(tmp_path, sys.executable, "-c", "import adame; print(adame.__file__)", env=env)
    assert where.out.startswith(str(tmp_path / "site"))
    shell(tmp_path, sys.executable, "-m", "adame_stages", "init", "mine", env=env).ok()
    assert (tmp_path / "mine" / "dvc.yaml").read_text() == (ROOT / "dvc.yaml").read_text()


def test_help_imports_nothing_heavy():
    script = "import sys; from adame_stages.cli import invoke; invoke(['-h']); print(*sys.modules)"
    loaded = set(shell(ROOT, sys.executable, "-c", script).ok().out.split())
    assert "Usage:" in loaded
    assert not loaded & {"numpy", "pandas", "torch", "mlflow", "dvc", "pydantic"}


def test_the_library_imports_without_the_tracking_packages():
    script = """
import importlib, pkgutil, sys
sys.modules.update(dict.fromkeys(["mlflow", "dvc", "pydantic", "wilds", "typer"]))
import adame
names = [one.name for one in pkgutil.walk_packages(adame.__path__, "adame.")]
print(len([importlib.import_module(name) for name in names if ".experiment" not in name]))
"""
    assert int(shell(ROOT, sys.executable, "-c", script).ok().out) > 100
