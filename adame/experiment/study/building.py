"""Writes a study's folder, and keeps a project in it for each data set of `study.yaml`.

The study decides each project's `params.yaml`. That file opens with a hash of the study's entry
and one of its own text, so an edit to either is noticed, and none by hand is overwritten.
"""

import json
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from adame.data.names import unknown_name
from adame.data.sources.files import detect_kind
from adame.data.sources.locations import exists, locate
from adame.data.sources.registry import Progress
from adame.data.splits.time_column import choose_time
from adame.errors import InputError
from adame.experiment.params.preflight import RECIPE_FOR, check_examples, own_examples
from adame.experiment.params.recipes import find_recipe
from adame.experiment.params.sections import (
    PLACES,
    data_params,
    located,
    made_relative,
    parse_params,
    relative,
)
from adame.experiment.params.yaml_file import dumped, read_text
from adame.experiment.project import creating
from adame.experiment.project.creating import check_free, params_text
from adame.experiment.project.freshness import outside_code
from adame.experiment.project.ignoring import ignore_data
from adame.experiment.project.layout import STUDY_FILE, Project
from adame.experiment.study.file import (
    Dataset,
    Study,
    Values,
    blamed,
    built_in_studies,
    parse_study,
    with_places,
    with_settings,
)
from adame.provenance import plugins
from adame.provenance.hashing import digest
from adame.provenance.imports import OUTSIDE
from adame.provenance.storage import atomic, read_json, write_json

PIPELINE = """\
# Written by `adame init`. Settings go in study.yaml.
stages:
  # Runs each project's own dvc.yaml. It goes on past one that fails, which DVC would not.
  datasets:
    cmd: sh stage.sh datasets
    always_changed: true
    outs:
      - outputs/datasets.json
  join:
    cmd: sh stage.sh join
    deps:
      - study.yaml
      - outputs/datasets.json
    outs:
      - results: {cache: false}
metrics:
  - results/metrics.json
plots:
  - results/charts: {template: bar_horizontal, x: worst, y: method}
"""
FILES = {**creating.project_files(), "dvc.yaml": PIPELINE}

_HEADER = "# Written from ../study.yaml, so change that. {} {}\n"
_HASHES = re.compile(_HEADER.format(r"(\w+)", r"(\w+)"))


@dataclass(frozen=True)
class Builder:
    root: Project
    progress: Progress
    warn: Callable[[str], None]

    def create(self, source: str, settings: Values, data: Path | None) -> Study:
        """Write the study from a file or a built-in one, or bring it up to date with that.

        Its paths start from `data`, or else from the file's folder.
        """
        root, file = self.root, Path(source).expanduser()
        if not root.is_study:
            check_free(root.root)
        is_built_in = not file.is_file()
        if is_built_in and source not in built_in_studies():
            names = ", ".join(built_in_studies())
            raise InputError(f"--study {source} is neither a file nor a built-in study: {names}.")
        folder = Path.cwd() if is_built_in else file.resolve().parent

        def move(place: str) -> str | None:
            found = locate(place, data or folder)
            if is_built_in and not exists(found) and place in built_in_studies()[source]:
                self.warn(f"There is no {found}, so its recipe will download it, or say how to.")
                return None
            return relative(found, root.root)

        text = built_in_studies()[source] if is_built_in else read_text(file)
        text = with_places(with_settings(text, settings), move)
        study = parse_study(text)
        plugins.use_folder(folder)
        texts = self._params_texts(study, new=True)
        copies = {STUDY_FILE: text.encode()} | _plugins_in(folder, texts)
        self._copy(copies, [file, *(folder / name for name in copies if name != STUDY_FILE)])
        written = [] if root.is_study else creating.write_files(root.root, FILES)
        written += self._write_projects(texts)
        creating.start_repository(root, [*copies, *written])
        return study

    def update(self, settings: Values) -> Study:
        """Apply `--set` options, and follow any edit. What is refused changes no file."""

        def move(place: str) -> str:
            return relative(Path(place), self.root.home) if Path(place).is_absolute() else place

        before = read_text(self.root.study_file)
        after = with_places(with_settings(before, settings), move)
        study = parse_study(after)
        texts = self._params_texts(study, new=False)
        if after != with_settings(before, ()):
            _write(self.root.study_file, after.encode())
        self._write_projects(texts)
        return study

    def _params_texts(self, study: Study, new: bool) -> dict[str, str]:
        texts = {name: self._params_text(study, name, new) for name in study.datasets}
        rows: list[str] = []
        for name, text in texts.items():
            with blamed(f"{name}/params.yaml"):
                rows += (entry.name for entry in parse_params(text).entries)
        if study.reference and not any(_is_named(study.reference, row) for row in rows):
            raise unknown_name("reference", study.reference, list(dict.fromkeys(rows)))
        return texts

    def _params_text(self, study: Study, name: str, new: bool) -> str:
        """A project's `params.yaml`. It is made and checked anew only if its entry has changed."""
        dataset, project, key = study.datasets[name], self.root.member(name), f"datasets.{name}"
        entry = _hash(json.dumps([dataset.recipe, dataset.values], default=str))
        held = read_text(project.params_file) if project.params_file.exists() else ""
        if (marks := _HASHES.match(held)) and marks[1] == entry:
            return held
        text, is_checked = self._with_data(dataset, self._from_recipe(study, dataset, new), new)
        with blamed(key):
            if is_edited(project) and parse_params(held) != parse_params(text):
                raise InputError(
                    f"it has changed, and {name}/params.yaml was edited by hand. Move what you "
                    f"want to keep to {key}.set, and delete {name}/params.yaml."
                )
            if not (held or (project.root / "stage.sh").exists()):
                check_free(project.root)
        return _HEADER.format(entry if is_checked else "unchecked", _hash(text)) + text

    def _from_recipe(self, study: Study, dataset: Dataset, new: bool) -> str:
        key = f"datasets.{dataset.name}"
        values = [(name, self._located(name, value)) for name, value in dataset.values]
        if (path := dict(values).get("data.path")) and new and not exists(Path(str(path))):
            raise InputError(f"{key}.data: {path} does not exist. Paths start from the study file.")
        with blamed(f"{key}.recipe" if dataset.recipe else f"{key}.data"):
            recipe = find_recipe(dataset.recipe or _recipe_for(values))
        # The recipe's name is that of the experiment in MLflow, so each data set gets its own.
        named = f"{recipe.name.removesuffix(f'-{dataset.name}')}-{dataset.name}"
        try:
            return params_text(recipe.text, [("recipe", named), *values])
        except InputError as error:
            is_shared = _refusal(recipe.text, study.shared) == str(error)
            raise InputError(f"{'set' if is_shared else key + '.set'}: {error}") from None

    def _with_data(self, dataset: Dataset, text: str, new: bool) -> tuple[str, bool]:
        """The params as `adame init` would complete them, and whether the data could be read.

        In a study that exists, data that cannot be read stops only its own project.
        """
        params, home = parse_params(text), self.root.member(dataset.name).home
        values: dict[str, str] = made_relative(params.data, home)
        with blamed(f"datasets.{dataset.name}"):
            if params.data.source == "files" and params.data.path is None:
                raise InputError("its recipe needs `data`.")
            outside_code(params)
            try:
                examples, is_read = own_examples(params, home, self.progress), True
            except InputError:
                if new:
                    raise
                examples, is_read = None, False
            check_examples(params, examples)
        is_decided = params.data.time is not None or "data.time" in dict(dataset.values)
        if examples is not None and not is_decided:
            choice = choose_time(examples, params.split)
            values |= {"data.time": choice.column} if choice.column else {}
            if choice.note:
                self.warn(f"{dataset.name}: {choice.note}")
        return params_text(text, values.items()), is_read

    def _located(self, key: str, value: object) -> object:
        if key not in PLACES or value is None or "://" in str(value):
            return value
        return os.path.normpath(locate(str(value), self.root.home))

    def _copy(self, copies: dict[str, bytes], sources: list[Path]) -> None:
        """A file is replaced only if it is as it was last copied, or is the source itself."""
        ledger = self.root.state / "copied.json"
        copied = read_json(ledger)["files"] if ledger.exists() else {}
        for name, content in copies.items():
            target = self.root.root / name
            if not target.exists() or target.resolve() in map(Path.resolve, sources):
                continue
            if digest(target.read_bytes()) not in (digest(content), copied.get(name)):
                raise InputError(
                    f"{target} has changes of its own, which would be lost. To go on from it, use "
                    "`adame run` in its folder. To replace it, delete it."
                )
        for name, content in copies.items():
            _write(self.root.root / name, content)
        write_json(ledger, {"files": copied | {n: digest(text) for n, text in copies.items()}})

    def _write_projects(self, texts: dict[str, str]) -> list[str]:
        """Returns the files of those that are new."""
        written: list[str] = []
        for name, text in texts.items():
            project = self.root.member(name)
            if not (project.root / "stage.sh").exists():
                files = creating.project_files(in_study=True) | {"params.yaml": text}
                written += (f"{name}/{file}" for file in creating.write_files(project.root, files))
            elif not project.params_file.exists() or read_text(project.params_file) != text:
                _write(project.params_file, text.encode())
            data = located(parse_params(text).data, project.home)
            for folder in (self.root.root, project.root):
                ignore_data(folder, (Path(os.path.normpath(path)) for path in data), self.warn)
        return written


def is_edited(project: Project) -> bool:
    """Whether its `params.yaml` is there, and is not as the study wrote it."""
    if not project.params_file.exists():
        return False
    marks = _HASHES.match(held := read_text(project.params_file))
    return not marks or marks[2] != _hash(held[marks.end() :])


def _recipe_for(values: Values) -> str:
    options = [f"{k}={dumped([v]).strip()[1:-1]}" for k, v in values if k.startswith("data.")]
    data = data_params({"whole_row": True}, options)
    return RECIPE_FOR[detect_kind(Path(str(data.path)), data.columns)]


def _refusal(text: str, values: Values) -> str | None:
    try:
        params_text(text, values)
    except InputError as error:
        return str(error)
    return None


def _is_named(row: str, method: str) -> bool:
    return row == method or (method.endswith("*") and row.startswith(method[:-1]))


def _plugins_in(folder: Path, texts: dict[str, str]) -> dict[str, bytes]:
    """The files beside the study file that the projects import."""
    found = (outside_code(parse_params(text)) for text in texts.values())
    names = {name.removeprefix(OUTSIDE) for files in found for name in files}
    return {
        name: (folder / name).read_bytes() for name in sorted(names) if (folder / name).is_file()
    }


def _hash(text: str) -> str:
    return digest(text)[:12]


def _write(path: Path, content: bytes) -> None:
    with atomic(path) as scratch:
        scratch.write_bytes(content)
