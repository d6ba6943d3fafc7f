"""`study.yaml`: the data sets of a study, and the params that it sets for each.

Values stay as the user spelt them, since they go into each project's `params.yaml`.
"""

import copy
import dataclasses
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any, TypeAlias

from adame.data.names import unknown_name
from adame.errors import InputError
from adame.experiment.params.sections import PLACES, Params
from adame.experiment.params.yaml_file import dumped, editable, read_text, with_models_from_home
from adame.experiment.project.layout import STUDY_FILE, Project
from adame.migrations import newest_version, upgrade
from adame.provenance.storage import newer_format

Values: TypeAlias = list[tuple[str, Any]]
"""Dotted params keys, each with its value. A later one overrides an earlier one."""

EXPERIMENT = "study"
"""Names the experiment of the joined table in MLflow, as a recipe does a project's."""
FIGURES = ("worst", "average")
"""Those of a row that a study's table shows."""

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,39}")
_RESERVED = ("outputs", "results", "mlartifacts", "dvc_plots")


@dataclass(frozen=True)
class Quoted:
    """A figure that someone else has published. It stands beside ours, and is never ranked."""

    dataset: str
    split: str
    figure: str
    """One of `FIGURES`."""
    method: str
    text: str
    source: str
    note: str


@dataclass(frozen=True)
class Dataset:
    name: str
    recipe: str | None
    """None stands for the one that suits the data."""
    values: Values
    """The study's own come first."""
    quoted: list[Quoted]


@dataclass(frozen=True)
class Study:
    shared: Values
    datasets: dict[str, Dataset]
    reference: str | None
    """The method that each other one is set against."""


def read_study(root: Project) -> Study:
    return parse_study(read_text(root.study_file))


def projects(root: Project) -> dict[str, Project]:
    """Those of the study at `root`, by the name of their data set."""
    return {name: root.member(name) for name in read_study(root).datasets}


def with_members(project: Project) -> list[Project]:
    """`project`, after its projects if it is a study."""
    return [*(projects(project).values() if project.is_study else ()), project]


def built_in_studies() -> dict[str, str]:
    """The text of each, by its name."""
    found = (file for file in files(__package__).iterdir() if file.name.endswith(".yaml"))
    return {file.name.removesuffix(".yaml"): file.read_text(encoding="utf-8") for file in found}


def parse_study(text: str) -> Study:
    tree = _section(_current(text), "", ("format", "set", "reference", "datasets"))
    shared = _values(tree.get("set"), "set")
    entries = _section(tree.get("datasets"), "datasets")
    if not entries:
        raise InputError("The study has no datasets. Add one, such as `heart: {data: heart.csv}`.")
    folders = [name.casefold() for name in entries]
    for name in entries:
        if not _NAME.fullmatch(name) or name.casefold() in _RESERVED:
            raise InputError(
                f"datasets holds the name {name!r}, which becomes a folder. Use up to 40 ASCII "
                f"letters, digits, - and _, and none of {', '.join(_RESERVED)}."
            )
        if folders.count(name.casefold()) > 1:
            raise InputError(f"datasets.{name} differs from another only in case. Rename it.")
    datasets = {name: _dataset(name, entry, shared) for name, entry in entries.items()}
    return Study(shared, datasets, _text(tree.get("reference"), "reference"))


def with_settings(text: str, settings: Iterable[tuple[str, Any]]) -> str:
    """`text` with its version and `--set` options. A params key is set for every data set."""
    tree = _current(text)
    for key, value in settings:
        path = key.split(".", 3) if key.startswith("datasets.") else [key]
        if path[0] not in ("datasets", "reference"):
            path = ["set", key.removeprefix("set.")]
        section = tree
        for depth, name in enumerate(path[:-1], 1):
            known = next((known for known in section if str(known) == name), name)
            _section(section.get(known), ".".join(path[:depth]))
            # A section that an anchor shares would otherwise change in each of its places.
            section[known] = _unshared(section.get(known))
            section = section[known]
        last = next((known for known in section if str(known) == path[-1]), path[-1])
        if "set" in path[:-1] or value is None:  # it goes last, and so overrides the others
            section.pop(last, None)
        if "set" in path[:-1] or value is not None:
            section[last] = value
    return dumped(tree)


def with_places(text: str, move: Callable[[str], str | None]) -> str:
    """`text` with each path to data changed by `move`, which may drop it. Models are from `~`."""
    parse_study(text)
    tree, seen = _current(text), set()
    entries = [entry for entry in tree["datasets"].values() if entry]
    places = [(entry, "data") for entry in entries]
    for values in filter(None, (part.get("set") for part in (tree, *entries))):
        places += [(values, key) for key in PLACES]
        places += [(values.get("data") or {}, key.removeprefix("data.")) for key in PLACES]
    moves = []
    for section, key in places:
        place = section.get(key) if isinstance(section, Mapping) else None
        if place is not None and "://" not in str(place) and (id(section), key) not in seen:
            seen.add((id(section), key))  # an anchor gives one section several places
            moves.append((section, key, str(place), move(str(place))))
    for section, key, before, after in moves:
        if after is None:
            del section[key]
        elif after != before:
            section[key] = after
    return with_models_from_home(dumped(tree))


@contextmanager
def blamed(key: str) -> Iterator[None]:
    """Say at which key of the study a refusal arose."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{key}: {error}") from None


def _current(text: str) -> Any:
    """The file's content in the newest version. One that names none is in the first."""
    tree, newest = editable(text, "The study"), newest_version(STUDY_FILE)
    if not isinstance(tree, Mapping):
        raise InputError("The study holds no keys. It needs `datasets`, and usually `set`.")
    version = str(tree.get("format", 1))
    if not version.isdecimal() or not int(version):
        raise InputError(f"format is {version}, and must be the version of the file: {newest}.")
    if int(version) > newest:
        raise newer_format(Path(STUDY_FILE), int(version), newest)
    content: Any = upgrade(STUDY_FILE, tree, int(version))  # type: ignore[arg-type]
    content.insert(0, "format", newest)
    return content


def _dataset(name: str, content: Any, shared: Values) -> Dataset:
    key = f"datasets.{name}"
    entry = _section(content, key, ("recipe", "data", "set", "published"))
    path = _text(entry.get("data"), f"{key}.data")
    values = [*shared, *_values(entry.get("set"), f"{key}.set")]
    values += [("data.path", path)] if path else []
    recipe = _text(entry.get("recipe"), f"{key}.recipe")
    if not recipe and "data.path" not in dict(values):
        raise InputError(f"{key} needs `data`, a `recipe`, or both.")
    return Dataset(name, recipe, copy.deepcopy(values), _quoted(name, entry.get("published")))


def _values(content: Any, key: str) -> Values:
    """A section of the params may be nested. Its keys are then set one by one, as dotted ones."""

    def leaves(section: Any, lines: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
        types = {field.name: field.type for field in dataclasses.fields(section)}
        for name, value in lines.items():
            if dataclasses.is_dataclass(types.get(name)) and isinstance(value, Mapping):
                yield from leaves(types[name], _section(value, key), f"{prefix}{name}.")
            else:
                yield prefix + name, value

    return list(leaves(Params, _section(content, key), ""))


def _quoted(dataset: str, content: Any) -> list[Quoted]:
    key = f"datasets.{dataset}.published"
    entry = _section(content, key, ("source", "note", *FIGURES))
    source, note = (_text(entry.get(name), f"{key}.{name}") or "" for name in ("source", "note"))
    if entry and not source:
        raise InputError(f"{key}.source is not set. Say where the figures were published.")
    found = []
    for figure in FIGURES:
        for method, splits in _section(entry.get(figure), f"{key}.{figure}").items():
            by_split = splits if isinstance(splits, Mapping) else {"test": splits}
            for split, value in by_split.items():
                if not isinstance(value, int | float) or not math.isfinite(value):
                    raise InputError(f"{key}.{figure}.{method} is {value}, and must be a number.")
                text = dumped([value]).strip("[]\n")  # with the digits that were published
                found.append(Quoted(dataset, str(split), figure, method, text, source, note))
    return found


def _section(content: Any, key: str, allowed: tuple[str, ...] = ()) -> dict[str, Any]:
    if content is None:
        return {}
    if not isinstance(content, Mapping):
        raise InputError(f"{key} must be a section of `key: value` lines.")
    section = {str(name): value for name, value in content.items()}
    for name in section:
        if allowed and name not in allowed:
            problem = unknown_name(key or "The study", name, allowed)
            raise InputError(f"{problem} Params go under `set`.")
    return section


def _text(value: Any, key: str) -> str | None:
    if isinstance(value, Mapping | list):
        raise InputError(f"{key} must be one name or path, and no list or section.")
    return None if value is None else str(value)


def _unshared(section: Any) -> Any:
    is_shared = getattr(getattr(section, "anchor", None), "value", None)
    return dict(section or {}) if is_shared or not section else section
