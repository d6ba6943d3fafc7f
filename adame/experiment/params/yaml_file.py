"""Reads and edits the text of `params.yaml`, keeping the user's comments and spellings."""

import io
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap
from ruamel.yaml.constructor import RoundTripConstructor, SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from adame.errors import InputError


class _AsWritten(SafeConstructor):
    """Leaves scalars as text: only the key's type can tell the class `007` from the number 7."""


class _Unquoted(str):
    """Text that YAML would take for a number or a truth value."""


for _tag in ("int", "float", "bool", "timestamp", "value"):
    _AsWritten.add_constructor(f"tag:yaml.org,2002:{_tag}", SafeConstructor.construct_yaml_str)
for _tag in ("int", "float", "bool"):
    _AsWritten.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda _, node: _Unquoted(node.value))


class _Editing(RoundTripConstructor):
    """YAML would write `True` back as `true` and `+1` as `1`, and they may be classes' names."""

    def integer(self, node: ScalarNode) -> Any:
        return _Signed(node.value) if node.value[:1] in "+-" else self.construct_yaml_int(node)


class _Signed(str):
    """An integer, with its sign as it was written."""


_BOOL, _INT = "tag:yaml.org,2002:bool", "tag:yaml.org,2002:int"
_Editing.add_constructor(_BOOL, lambda _, node: _Unquoted(node.value))
_Editing.add_constructor(_INT, _Editing.integer)


def typed(tree: Any) -> Any:
    """Part of what `parse_yaml` gave, with YAML's own types: the arguments of outside code."""
    if isinstance(tree, dict):
        return {typed(key): typed(value) for key, value in tree.items()}
    if isinstance(tree, list):
        return [typed(value) for value in tree]
    return YAML(typ="safe", pure=True).load(str(tree)) if isinstance(tree, _Unquoted) else tree


def read_text(path: Path) -> str:
    try:
        text = path.read_bytes().decode("utf-8-sig")
    except (FileNotFoundError, NotADirectoryError):
        fix = "Go to a project's folder, or make one: adame init DIR"
        if all(path.with_name(name).is_file() for name in ("study.yaml", "stage.sh")):
            fix = "In a study, go to the folder of one of its data sets."
        raise InputError(f"There is no {path.name} in {path.parent}. {fix}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8, which DVC needs. Save it as UTF-8.") from None
    return text.replace("\r\n", "\n")


def parse_yaml(text: str) -> Any:
    """Mappings and lists of text and None."""
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _AsWritten
    return _load(yaml.load, text, "params.yaml")


def parse_settings(settings: Iterable[str]) -> list[tuple[str, Any]]:
    """The keys and values of `--set KEY=VALUE` options."""
    pairs = []
    for setting in settings:
        key, equals, value = setting.partition("=")
        if not equals or not key.strip():
            raise InputError(f"--set {setting} is not KEY=VALUE. Example: --set boost.floor=0.1")
        pairs.append((key.strip(), editable(value, f"The value of --set {key}")))
    return pairs


def with_values(text: str, values: Iterable[tuple[str, Any]]) -> str:
    """`text` with each dotted key set to its value."""
    tree = _tree(text)
    for key, value in values:
        section, name = _place(tree, key)
        section[name] = value
    return dumped(tree)


def with_defaults(text: str, defaults: Mapping[str, Any]) -> str:
    """`text` with each dotted key that it lacks added."""
    tree = _tree(text)
    for key, value in defaults.items():
        section, name = _place(tree, key)
        if section is tree and name not in tree:  # these go above the sections
            tree.insert(sum(not isinstance(item, dict) for item in tree.values()), name, value)
        section.setdefault(name, value)
    return dumped(tree)


def quoted_for_dvc(text: str, what: str = "params.yaml") -> str:
    """`text` with quotes around each name that DVC could not take bare. Nothing else changes.

    DVC gives every value YAML's own type. It then refuses a date, and the keys of one mapping
    unless it can sort them and tell them apart, as it cannot with `0` and `no`, or `1` and `01`.
    """
    read = YAML(typ="safe", pure=True).compose
    nodes = _load(lambda text: set(_refused_by_dvc(read(text))), text, what)
    for node in sorted(nodes, key=lambda node: -node.end_mark.index):
        end = node.end_mark.index
        if node.style is None:
            text = f"{text[: end - len(node.value)]}'{node.value}'{text[end:]}"
    return text


def _refused_by_dvc(node: Node | None) -> Iterator[ScalarNode]:
    if isinstance(node, ScalarNode) and _type_of(node) in ("timestamp", "value"):
        yield node
    elif isinstance(node, SequenceNode):
        for item in node.value:
            yield from _refused_by_dvc(item)
    elif isinstance(node, MappingNode):
        keys = [key for key, _ in node.value if isinstance(key, ScalarNode)]
        bare = [key for key in keys if _type_of(key) in ("int", "float", "bool", "null")]
        values = {YAML(typ="safe", pure=True).load(key.value) for key in bare}
        if len(values) < len(keys) or None in values:
            yield from bare
        for pair in node.value:
            for part in pair:
                yield from _refused_by_dvc(part)


def with_models_from_home(text: str) -> str:
    """`text` with each learner's `model` in the home folder spelt from `~`, which names no user.

    A path from the project would lead nowhere on a cluster's workers, or in a copy of the project.
    """
    home = Path(os.path.expanduser("~"))  # noqa: PTH111
    nodes = set(_models(_load(YAML(typ="safe", pure=True).compose, text, "params.yaml")))
    for node in sorted(nodes, key=lambda node: -node.end_mark.index):
        if (path := Path(node.value)).is_relative_to(home) and home != home.parent:
            start, end = node.start_mark.index, node.end_mark.index
            place = Path("~", path.relative_to(home)).as_posix()
            text = text[:start] + text[start:end].replace(node.value, place) + text[end:]
    return text


def _models(node: Node | None, key: str = "") -> Iterator[ScalarNode]:
    """The values of every key `model`, except among a plugin's arguments, which it opens itself."""
    if isinstance(node, ScalarNode) and key.rpartition(".")[2] == "model":
        yield node
    elif isinstance(node, SequenceNode):
        for item in node.value:
            yield from _models(item, key)
    elif isinstance(node, MappingNode):
        inner = {str(name.value): value for name, value in node.value}
        method = inner.get("method", inner.get("name"))
        is_built_in_row = method is not None and ":" not in str(method.value)
        for name, value in inner.items():
            if is_built_in_row or {"params", "search"}.isdisjoint(name.split(".")):
                yield from _models(value, name)


def _type_of(node: ScalarNode) -> str:
    return str(node.tag).rpartition(":")[2]


def _place(node: Any, key: str) -> tuple[Any, str]:
    """The section that holds a dotted key, made if it is missing, and the key's name in it."""
    *sections, last = key.split(".", 2 if key.startswith("data.types.") else -1)
    for depth, name in enumerate(sections, 1):
        section = _key_in(node, name)
        if node.get(section) is None:
            node[section] = {}
        if not isinstance(node[section], dict):
            parent = ".".join(sections[:depth])
            raise InputError(f"There is no key {key}: {parent} is not a section. Set {parent}.")
        # A section that an anchor shares would otherwise change in both of its places.
        if getattr(getattr(node[section], "anchor", None), "value", None):
            node[section] = dict(node[section])
        node = node[section]
    return node, _key_in(node, last)


def _key_in(node: Mapping[Any, Any], name: str) -> Any:
    """A class in `costs` may be there as the number 1, where a dotted key has the text."""
    return next((key for key in node if str(key) == name), name)


def _tree(text: str) -> CommentedMap:
    tree = editable(text, "params.yaml")
    if not isinstance(tree, CommentedMap):
        raise InputError("params.yaml holds no keys. Take a fresh one from `adame init DIR`.")
    return tree


def editable(text: str, what: str) -> Any:
    """A tree that `dumped` turns back into the same text. `what` names it in an error."""
    return _load(_editor().load, quoted_for_dvc(text, what), what)


def _editor() -> YAML:
    yaml = YAML()
    yaml.Constructor, yaml.preserve_quotes = _Editing, True
    yaml.width = 4096
    yaml.representer.add_representer(_Unquoted, lambda out, x: out.represent_scalar(_BOOL, str(x)))
    yaml.representer.add_representer(_Signed, lambda out, x: out.represent_scalar(_INT, str(x)))
    yaml.representer.add_representer(
        type(None), lambda out, _: out.represent_scalar("tag:yaml.org,2002:null", "null")
    )
    yaml.representer.add_representer(
        list, lambda out, items: out.represent_sequence("tag:yaml.org,2002:seq", items, True)
    )
    return yaml


def dumped(tree: Any) -> str:
    text = io.StringIO()
    _editor().dump(tree, text)
    return quoted_for_dvc(text.getvalue())


def _load(read: Callable[[str], Any], text: str, what: str) -> Any:
    try:
        return read(text)
    except MarkedYAMLError as error:
        line = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = f"{line}: {error.problem}"
    except (YAMLError, ValueError, TypeError, RecursionError) as error:
        problem = f": {str(error).splitlines()[0]}"
    raise InputError(
        f"{what} is not valid YAML{problem}. Indent with spaces, give each key once, "
        "and put text that has : # * or \\ in single quotes."
    )
