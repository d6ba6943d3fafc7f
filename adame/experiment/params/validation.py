"""Turns parsed YAML into params dataclasses. Each error names the key and the nearest valid one."""

import dataclasses
import difflib
import types
import typing
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

from adame import outside
from adame.data.selection import unknown_name
from adame.errors import InputError
from adame.experiment.params.yaml_file import typed
from adame.learners.outside.custom import Custom
from adame.storage import read_json

T = TypeVar("T")
LIMITS = {"ge": "at least", "gt": "above", "le": "at most", "lt": "below"}


def load_typed(kind: type[T], path: Path, stage: str) -> T:
    """A dataclass that `stage` stored as JSON."""
    fix = f"Run `adame {stage}`."
    try:
        return TypeAdapter(kind).validate_python(read_json(path, fix=fix))
    except ValidationError:
        raise InputError(f"{path} is damaged. {fix}") from None


def choices(hint: Any) -> dict[str, Any]:
    """The dataclasses of a union, by their `kind`. Empty for any other type."""
    options = typing.get_args(hint) if isinstance(hint, types.UnionType) else ()
    return {option.kind: option for option in options if hasattr(option, "kind")}


def build(cls: Any, tree: Any, key: str = "", root: Any = None) -> Any:
    """The dataclass `cls`, from mappings and lists of text. It lies at `key` within `root`."""
    tree, prefix, root = _mapping(tree, key or "params.yaml"), key and f"{key}.", root or cls
    fields = {field.name: field for field in dataclasses.fields(cls)}
    for name in tree:
        if name not in fields:
            raise _unknown_key(prefix, str(name), cls, root)
    values = {}
    for name, field in fields.items():
        required = field.default is field.default_factory is dataclasses.MISSING
        if name in tree or (required and dataclasses.is_dataclass(field.type)):
            values[name] = _value(field.type, field.metadata, tree.get(name), prefix + name, root)
        elif required:
            raise InputError(
                f"params.yaml lacks {prefix}{name}. {field.metadata.get('description', '')} "
                "Copy it from a new project: adame init DIR"
            )
    try:
        return cls(**values)
    except InputError as error:
        if hasattr(cls, "kind"):  # only a learner cannot know its own key
            raise InputError(f"{key}: {error}") from None
        raise


def _value(hint: Any, about: Mapping[str, Any], value: Any, key: str, root: Any) -> Any:
    if dataclasses.is_dataclass(hint):
        return build(hint, value, key, root)
    if kinds := choices(hint):
        kind = _mapping(value, key).get("kind")
        if kind is None:
            raise InputError(f"{key}.kind is not set. Choose from: {', '.join(kinds)}.")
        if (kind := str(kind)) in kinds:
            return build(kinds[kind], value, key, root)
        if not outside.find("learners", kind):
            raise unknown_name(f"{key}.kind", kind, [*kinds, *outside.registered("learners")])
        own = {name: one for name, one in value.items() if name not in ("kind", "params")}
        return Custom(kind, typed(own | _mapping(value.get("params"), f"{key}.params")))
    if typing.get_origin(hint) is dict and choices(learner := typing.get_args(hint)[1]):
        # null drops an entry, which `--set` has no other way to do.
        entries = {name: one for name, one in _mapping(value, key).items() if one is not None}
        if not entries:
            raise InputError(f"{key} is empty. Add an entry, such as `main: {{kind: linear}}`.")
        return {
            str(name): _value(learner, {}, one, f"{key}.{name}", root)
            for name, one in entries.items()
        }
    if hint == dict[str, Any]:
        return typed(_mapping(value, key))
    limits = tuple((name, limit) for name, limit in about.items() if name != "description")
    try:
        return _adapter(hint, limits).validate_python(value)
    except ValidationError as error:
        raise _bad_value(key, value, hint, dict(limits), error.errors()[0]) from None


@cache
def _adapter(hint: Any, limits: tuple[tuple[str, Any], ...]) -> TypeAdapter[Any]:
    bounded: Any = Annotated[hint, Field(**dict(limits))]
    return TypeAdapter(bounded, config=ConfigDict(allow_inf_nan=False))


def _mapping(tree: Any, key: str) -> dict[Any, Any]:
    if tree is None:
        return {}
    if not isinstance(tree, dict):
        raise InputError(f"{key} is {_shown(tree)}, and must be a section of `key: value` lines.")
    return tree


def _unknown_key(prefix: str, name: str, cls: Any, root: Any) -> InputError:
    names = [field.name for field in dataclasses.fields(cls)]
    # The right name in the wrong section is likelier than a slip that spells another key.
    moved = [key for key in _keys(root, "") if f".{key}".endswith(f".{name}")]
    similar = difflib.get_close_matches(name.casefold(), names, n=1, cutoff=0.8 if moved else 0)
    spelt_out = [one for one in names if "".join(word[0] for word in one.split("_")) == name]
    similar = spelt_out or similar
    nearest = prefix + similar[0] if similar else moved[0]
    nested = " Nest it under its section." if nearest == prefix + name else ""
    return InputError(
        f"There is no params key {prefix}{name}. Did you mean {nearest}?{nested} "
        f"The keys here are: {', '.join(names)}."
    )


def _keys(cls: Any, prefix: str) -> Iterator[str]:
    for field in dataclasses.fields(cls):
        yield prefix + field.name
        if dataclasses.is_dataclass(field.type):
            yield from _keys(field.type, f"{prefix}{field.name}.")


def _bad_value(
    key: str, value: Any, hint: Any, limits: Mapping[str, Any], error: Mapping[str, Any]
) -> InputError:
    kind, context = error["type"], error.get("ctx", {})
    if isinstance(value, str) and typing.get_origin(hint) is typing.Literal:
        return unknown_name(key, value, typing.get_args(hint))
    stated = f"{key} is {_shown(value)}"
    if broken := next((name for name in LIMITS if name in context), None):
        allowed = " and ".join(f"{LIMITS[n]} {limits[n]:g}" for n in LIMITS if n in limits)
        near = {"gt": "just above ", "lt": "just below "}.get(broken, "")
        return InputError(
            f"{stated}, and must be {allowed}. The nearest valid value is {near}{limits[broken]:g}."
        )
    if kind == "tuple_type" and not error["loc"]:
        return InputError(f"{stated}, and must be a list. Put it in brackets: [{_shown(value)}].")
    if kind in ("too_short", "string_too_short") and not error["loc"]:
        return InputError(f"{stated}, and must not be empty.")
    where = f", which holds {_shown(error['input'])}" if error["loc"] else ""
    point = " Write decimals with a point." if kind == "float_parsing" and "," in str(value) else ""
    return InputError(f"{stated}{where}. {error['msg']}.{point}")


def _shown(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_shown, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_shown(one)}" for key, one in value.items()) + "}"
    return "null" if value is None else str(value) or "''"
