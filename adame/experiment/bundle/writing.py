"""Lays a bundle out in a folder: the project or study, less its models, inputs, paths and users."""

import json
import os
import re
import shutil
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from adame.data.sources.fingerprint import files_read
from adame.data.sources.locations import locate
from adame.errors import InputError
from adame.evaluation import predictions
from adame.experiment.audit.bundled import MANIFEST, ORIGINALS, is_bundle, write_manifest
from adame.experiment.audit.links import SOURCE, file_md5, read_source
from adame.experiment.bundle.paths import BundlePaths, replaced
from adame.experiment.params.sections import Params, flatten, local_places, read_params
from adame.experiment.params.yaml_file import dumped, editable, read_text
from adame.experiment.project.creating import DVC_CONFIG
from adame.experiment.project.environment import REQUIREMENTS, merged, requirements
from adame.experiment.project.layout import Project, check_kept, sections
from adame.experiment.project.records import RECORD, Record, read_record, stored_records
from adame.experiment.study.file import with_places
from adame.experiment.tracking.store import Store
from adame.experiment.tracking.tracker import aliases
from adame.model.folder import WHEELS
from adame.model.wheel import write_wheel
from adame.provenance import plugins
from adame.provenance.hashing import digest_file, digest_files
from adame.provenance.imports import OUTSIDE
from adame.provenance.storage import write_json, write_zip

_OWN_FILES = {"README.md": "templates/README.md", "verify.py": "launcher.py"}
_PIPELINE = ("dvc.yaml", "dvc.lock", "stage.sh")
_WITHOUT_INPUTS = ("examples.", "inputs.json", "provenance/")
_TEXTS = (".csv", ".html", ".json", ".lock", ".md", ".py", ".tex", ".yaml")


@contextmanager
def bundled(
    root: Project, target: Path, with_data: bool, warn: Callable[[str], None]
) -> Iterator[Project]:
    """Yield the bundle, unpacked. It becomes the file `target` if the block succeeds."""
    _check_target(target)
    if is_bundle(root):
        raise InputError("This is a bundle already. Pass on the file that it was unpacked from.")
    if not root.is_study:
        read_text(root.params_file)  # refuses a folder that is no project
    if not (root.results / RECORD).exists():
        raise InputError("There is no table to bundle yet. Run `adame run` first.")
    target.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".partial-", dir=target.parent) as scratch:
        folder = Path(scratch, "bundle")  # so that no study above takes it for its data set
        _Packer(root, folder, with_data, warn, BundlePaths(root.root)).pack()
        write_manifest(folder, listed := digest_files(folder))
        yield Project.at(folder)
        write_zip(target, {name: folder / name for name in (MANIFEST, *listed)})


def _check_target(target: Path) -> None:
    if target.suffix.lower() != ".zip":
        raise InputError(f"{target} is no name for a bundle. End it in .zip.")
    check_kept(target)
    with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(target) as archive:
        if MANIFEST in archive.namelist():
            return
    if os.path.lexists(target):
        raise InputError(f"{target} exists and is no bundle, so it stays. Name another file.")


@dataclass(frozen=True)
class _Packer:
    root: Project
    folder: Path
    with_data: bool
    warn: Callable[[str], None]
    places: BundlePaths
    moves: dict[str, str | None] = field(default_factory=dict)
    """The new value of each path in the params."""

    def pack(self) -> None:
        root, moves = self.root, dict(self.moves)
        names = read_record(root.results).inputs  # of a study, the data sets that have finished
        members = map(root.member, names) if root.is_study else [root]
        projects = {project: read_params(project.params_file) for project in members}
        for project, params in projects.items():
            stored = [pair for pair in stored_records(project) if _is_listed(pair[0], params)]
            settings = [flatten(params, sections("report")), *(found.params for found, _ in stored)]
            moves |= self.places.moves(settings, project.home)
            replace(self, moves=moves)._project(project, params, stored)
        if root.is_study:
            replace(self, moves=moves)._study(root)
        # With it, a repository in which the bundle is unpacked does not take it for its own part.
        self._write(root.root / ".dvc" / "config", DVC_CONFIG.encode())
        self._environment(list(projects))
        self._refuse_paths()
        for project, params in projects.items():
            if self.with_data and "data.path" in local_places(params.data):
                self._data(project, params)

    def _study(self, root: Project) -> None:
        text = with_places(read_text(root.study_file), lambda p: self.places.moved(p, root.home))
        self._write(root.study_file, self._yaml(text))
        self._copy_pipeline(root)
        joined = read_record(root.results)
        if failed := joined.params["failed"]:
            self.warn(f"The bundle lacks the data sets that failed: {', '.join(failed)}.")
        self._stage(root.results, joined, set(joined.outputs))

    def _project(self, project: Project, params: Params, stored: list[tuple[Record, Path]]) -> None:
        self._write(project.params_file, self._yaml(read_text(project.params_file)))
        self._copy_pipeline(project)
        known = {"aliases": aliases(Store(project))}
        write_json(self._at(project.output("sync") / "aliases.json"), known)
        has_inputs = self.with_data and "data.path" not in local_places(params.data)
        sources: dict[str, Path] = {}
        # `trace --into` and `--retrain` start from the source of the first evaluation.
        first = ("evaluate", params.replicates[0])
        for record, folder in sorted(stored, key=lambda x: (x[0].stage, x[0].replicate) != first):
            is_new = sources.setdefault(record.outputs.get(SOURCE, ""), folder) == folder
            kept = {name for name in record.outputs if _is_kept(record, name, has_inputs, is_new)}
            self._stage(folder, record, kept)
            if (record.stage, record.replicate) == first:
                self._plugins(folder / SOURCE)

    def _stage(self, folder: Path, record: Record, kept: set[str]) -> None:
        """A file that is missing stays so, for the check of the bundle to name."""
        originals = {}
        for name in (name for name in (*record.outputs, RECORD) if (folder / name).is_file()):
            file, copy = folder / name, self._at(folder / name)
            if name == RECORD or name in kept:
                self._copy(file, "inputs.parquet" in kept, record)
            if (was := digest_file(file)) != (copy.exists() and digest_file(copy)):
                originals[name] = {"digest": was, "md5": file_md5(file)}
        if originals:
            write_json(self._at(folder / ORIGINALS), {"files": originals})

    def _copy(self, file: Path, has_inputs: bool, record: Record) -> None:
        shutil.copyfile(file, copy := self._at(file))
        if file.name == "params.yaml":
            copy.write_bytes(self._yaml(read_text(file)))
        elif file.name == predictions.FILE:
            # The hash of an input with few possible values would give that input away.
            said = predictions.load_predictions(file.parent)
            names = np.char.add(record.data_hash[:16].encode(), said.rows.astype("S16"))
            predictions.save_predictions(replace(said, digests=names), copy.parent)
        elif file.suffix == ".json":
            with suppress(ValueError):  # the check of the bundle names a damaged file
                stored = json.loads(file.read_bytes())
                if (content := self._json(file.name, stored, has_inputs)) != stored:
                    text = json.dumps(content, indent=2, ensure_ascii=False)
                    copy.write_bytes(f"{text}\n".encode())

    def _json(self, name: str, content: Any, has_inputs: bool) -> Any:
        if name == "inputs.json" and not has_inputs:
            content = {key: content[key] for key in ("format", "kind", "digest")}
        if name == "examples.json":
            content = content | {"skipped": []}  # these notes quote cells
        return replaced(content, lambda text: self.moves.get(text, text))

    def _yaml(self, text: str) -> bytes:
        tree = replaced(editable(text, "params.yaml"), lambda text: self.moves.get(text, text))
        return dumped(tree).encode()

    def _copy_pipeline(self, project: Project) -> None:
        for file in filter(Path.exists, (project.root / name for name in _PIPELINE)):
            text = read_text(file)
            self._write(file, self._yaml(text) if file.suffix == ".lock" else text.encode())

    def _plugins(self, source: Path) -> None:
        for name, content in read_source(source).items():
            if name.startswith(OUTSIDE) and ".." not in name:
                self._write(self.root.root / name.removeprefix(OUTSIDE), content)

    def _environment(self, projects: list[Project]) -> None:
        """The versions that ran, and those of any library that only the installed AdaME needs."""
        recorded = [project.results / REQUIREMENTS for project in projects]
        if not all(map(Path.exists, recorded)):
            self.warn(
                "An earlier release ran this, so the bundle lists the packages installed now."
            )
        pins = merged([requirements(), *map(read_text, filter(Path.exists, recorded))])
        (self.folder / REQUIREMENTS).write_bytes(pins.encode())
        groups = ("learners", "methods", "sources")
        write_wheel(self.folder / WHEELS, {group: plugins.registered(group) for group in groups})
        for name, source in _OWN_FILES.items():
            self._new(Path(name)).write_bytes(files(__package__).joinpath(source).read_bytes())

    def _data(self, project: Project, params: Params) -> None:
        path = locate(params.data.path, project.home)
        for file in files_read(params.data, project.home, project.file_hashes):
            name = Path(os.path.normpath(self.places.inside(path) / os.path.relpath(file, path)))
            if name.parts[0] == "..":
                raise InputError(
                    f"The data names {file}, which would lie outside the bundle. Move it below the "
                    "table's folder, or leave out --with-data."
                )
            copy = self.folder / name  # two data sets of a study may share it
            if not (copy.exists() and digest_file(copy) == digest_file(file)):
                shutil.copyfile(file, self._new(name))

    def _refuse_paths(self) -> None:
        """What is left lies in the user's own code or text, which we may not change."""
        folders = {self.root.repository, Path.home()} - {Path(self.folder.anchor)}
        pattern = re.compile("|".join(rf"(?<![\w.]){re.escape(str(f))}[/\\]" for f in folders))
        for file in (file for file in self.folder.rglob("*") if file.suffix in _TEXTS):
            if found := pattern.search(file.read_text(encoding="utf-8", errors="replace")):
                raise InputError(
                    f"{file.relative_to(self.folder)} names the folder {found[0]}, which a bundle "
                    "may not give away. Use a path from the project's folder, and `adame run`."
                )

    def _at(self, path: Path) -> Path:
        """The place in the bundle of a file of the project."""
        copy = self.folder / path.relative_to(self.root.root)
        copy.parent.mkdir(parents=True, exist_ok=True)
        return copy

    def _write(self, path: Path, content: bytes) -> None:
        self._at(path).write_bytes(content)

    def _new(self, name: Path) -> Path:
        if (copy := self._at(self.root.root / name)).exists():
            raise InputError(f"A bundle has a {name} of its own. Rename yours, and `adame run`.")
        return copy


def _is_listed(record: Record, params: Params) -> bool:
    return record.replicate in (None, *params.replicates)


def _is_kept(record: Record, name: str, has_inputs: bool, is_new_source: bool) -> bool:
    if name == SOURCE:
        return is_new_source
    if record.stage == "download":  # the notes of the inspection quote cells
        return name != "inspection.json" if has_inputs else name.startswith(_WITHOUT_INPUTS)
    return "models" not in name.split("/")  # some kinds of model hold training examples
