"""Writes a study's folder, and keeps a project in it for each data set of `study.yaml`.

The study decides each project's `params.yaml`. That file opens with a hash of the study's entry
and one of its own text, so an edit to either is noticed, and none by hand is overwritten.
"""

import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from adame.data.names import unknown_name
from adame.data.sources.files import detect_kind
from adame.data.sources.locations import exists, locate
from adame.data.sources.registry import Progress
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
  - results/plots: {template: bar_horizontal, x: worst, y: method}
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
        texts = dict(self._params_texts(study, new=True))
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
        texts = dict(self._params_texts(study, new=False))
        if after != with_settings(before, ()):
            _write(self.root.study_file, after.encode())
        self._write_projects(texts)
        return study

    def _params_texts(self, study: Study, new: bool) -> Iterator[tuple[str, str]]:
        """Each project's checked `params.yaml`. Data is read only where that has changed."""
        methods: list[str] = []
        for name, dataset in study.datasets.items():
            project, key = self.root.member(name), f"datasets.{name}"
            wanted = digest(json.dumps([dataset.recipe, dataset.values], default=str))[:12]
            held = read_text(project.params_file) if project.params_file.exists() else ""
            marks = _HASHES.match(held)
            is_edited = bool(held) and not (marks and marks[2] == _hash(held[marks.end() :]))
            if marks and marks[1] == wanted:
                if is_edited:
                    self.warn(f"{name}/params.yaml was edited, so it may differ from study.yaml.")
                text = held
            else:
                body = self._checked(study, dataset, new)
                if is_edited and parse_params(held) != parse_params(body):
                    raise InputError(
                        f"{key} has changed, and {name}/params.yaml was edited by hand. Move "
                        f"what you want to keep to {key}.set, and delete {name}/params.yaml."
                    )
                if not held and not (project.root / "stage.sh").exists():
                    with blamed(key):
                        check_free(project.root)
                text = _HEADER.format(wanted, _hash(body)) + body
            with blamed(key):
                methods += (entry.name for entry in parse_params(text).entries)
            yield name, text
        if study.reference and not any(_is_named(study.reference, name) for name in methods):
            raise unknown_name("reference", study.reference, list(dict.fromkeys(methods)))

    def _checked(self, study: Study, dataset: Dataset, new: bool) -> str:
        """In a study that exists, data that cannot be read stops only its own project."""
        key, home = f"datasets.{dataset.name}", self.root.member(dataset.name).home
        values = [(name, self._located(name, value)) for name, value in dataset.values]
        if (path := dict(values).get("data.path")) and new and not exists(Path(path)):
            raise InputError(f"{key}.data: {path} does not exist. Paths start from the study file.")
        with blamed(f"{key}.recipe" if dataset.recipe else key):
            recipe = find_recipe(dataset.recipe or _recipe_for(values))
        # The recipe's name is that of the experiment in MLflow, so each data set gets its own.
        named = (
            recipe.name if recipe.name.endswith(dataset.name) else f"{recipe.name}-{dataset.name}"
        )
        try:
            text = params_text(recipe.text, [("recipe", named), *values])
        except InputError as error:
            is_shared = _refusal(recipe.text, study.shared) == str(error)
            raise InputError(f"{'set' if is_shared else key + '.set'}: {error}") from None
        params, examples = parse_params(text), None
        if params.data.source == "files" and params.data.path is None:
            raise InputError(f"{key}.data is not set, and the recipe {recipe.name} needs it.")
        with blamed(key):
            outside_code(params)
            with suppress(*() if new else (InputError,)):
                examples = own_examples(params, home, self.progress)
            check_examples(params, examples)
        return params_text(text, made_relative(params.data, home).items())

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
        written = []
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
