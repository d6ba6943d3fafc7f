"""Turns parsed YAML into params dataclasses. Each error names the key and the nearest valid one.

pydantic builds the dataclasses, takes each range from its field's metadata, and chooses a learner
by its `kind`. The wording of the errors is ours, since pydantic suggests no key and no value.
"""

import copy
import dataclasses
import difflib
import operator
import types
import typing
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, reduce
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Tag,
    TypeAdapter,
    ValidationError,
)

from adame.data.names import unknown_name
from adame.errors import InputError
from adame.experiment.params.yaml_file import typed
from adame.learners.plugins.custom import Custom
from adame.learners.registry import AnyLearner
from adame.methods.entries import Listed
from adame.provenance import plugins
from adame.provenance.storage import read_json

T = TypeVar("T")
LIMITS = {"ge": "at least", "gt": "above", "le": "at most", "lt": "below"}

_PLUGIN = "module:Name"
_CONFIG = ConfigDict(extra="forbid", allow_inf_nan=False)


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


def build(cls: Any, tree: Any, key: str = "") -> Any:
    """The dataclass `cls`, from mappings and lists of text. `key` is its place in the file."""
    tree = {} if tree is None else copy.deepcopy(tree)
    while True:
        try:
            return adapter(cls).validate_python(tree)
        except ValidationError as failure:
            # A misspelt key explains the missing one that comes with it.
            error = min(failure.errors(), key=lambda error: error["type"] == "missing")
        place = _Location.of(cls, tree, error["loc"])
        if not (place.is_section and place.value is None):
            raise _explained(error, place, cls, key)
        place.parent[place.path[-1]] = {}  # a section with no lines has its defaults


def _tag_of(learner: Any) -> str | None:
    if not isinstance(learner, dict) or (kind := learner.get("kind")) is None:
        return None
    is_plugin = str(kind) not in choices(AnyLearner) and plugins.find("learners", str(kind))
    return _PLUGIN if is_plugin else str(kind)


def _typed_arguments(learner: dict[str, Any]) -> dict[str, Any]:
    """`params` go to outside code, whose types we do not know, so YAML's own apply."""
    if "params" not in learner:
        return learner
    return {**learner, "params": {} if learner["params"] is None else typed(learner["params"])}


def _plugin_arguments(learner: dict[str, Any]) -> dict[str, Any]:
    """A plugin's arguments may stand beside its `kind`, or under `params`."""
    beside = {name: value for name, value in learner.items() if name not in ("kind", "params")}
    if not isinstance(under := learner.get("params") or {}, dict):
        raise InputError(f"params is {_shown(under)}, and must be a section of `key: value` lines.")
    return {"kind": learner["kind"], "params": typed(beside | under)}


def _listed_families(families: Any) -> Any:
    """null drops an entry, which `--set` has no other way to do."""
    if not isinstance(families, dict):
        return {} if families is None else families
    return {str(name): learner for name, learner in families.items() if learner is not None}


def _typed_entries(methods: tuple[Any, ...]) -> tuple[Any, ...]:
    """The params of a method get YAML's own types. Its names stay text."""

    def read(entry: dict[str, Any]) -> dict[str, Any]:
        return entry | {key: typed(entry[key]) for key in ("params", "search") if key in entry}

    return tuple(read(entry) if isinstance(entry, dict) else entry for entry in methods)


def _tagged_learners() -> Any:
    """`AnyLearner`, as a union that pydantic tells apart by `kind`."""
    options: list[Any] = [
        Annotated[learner, BeforeValidator(_typed_arguments), Tag(kind)]
        for kind, learner in choices(AnyLearner).items()
    ]
    options.append(Annotated[Custom, BeforeValidator(_plugin_arguments), Tag(_PLUGIN)])
    return Annotated[reduce(operator.or_, options), Discriminator(_tag_of)]


@cache
def _checked_type(hint: Any) -> Any:
    """`hint` with tags on its learners, which the library cannot give, as it has no pydantic.

    A section that holds learners is read as a subclass with tagged fields, and then made plain.
    """
    if hint == AnyLearner:
        return _tagged_learners()
    if hint == dict[str, AnyLearner]:
        families = types.GenericAlias(dict, (str, _checked_type(AnyLearner)))
        return Annotated[families, BeforeValidator(_listed_families)]
    if hint == tuple[Listed, ...]:
        return Annotated[tuple[Any, ...], AfterValidator(_typed_entries)]
    if not dataclasses.is_dataclass(hint):
        return hint
    fields: Any = dataclasses.fields(hint)
    tagged = [
        (field.name, _checked_type(field.type), copy.copy(field))
        for field in fields
        if _checked_type(field.type) != field.type
    ]
    if not tagged:
        return hint
    section: Any = hint
    subclass = dataclasses.make_dataclass(section.__name__, tagged, bases=(section,), frozen=True)
    return Annotated[subclass, AfterValidator(lambda read: section(**vars(read)))]


@cache
def adapter(cls: Any) -> TypeAdapter[Any]:
    # pydantic takes no config for a bare dataclass.
    return TypeAdapter(_checked_type(cls) | None, config=_CONFIG)


@dataclasses.dataclass(frozen=True)
class _Location:
    """The key of the file at which pydantic found an error."""

    path: tuple[str, ...]
    section: Any
    """The dataclass that the key is in."""
    hint: Any
    """The key's type, or None if there is no such key."""
    about: Mapping[str, Any]
    parent: Any
    value: Any
    within: bool
    """Whether the error is in a part of the value, such as an item of a list."""

    @classmethod
    def of(cls, hint: Any, value: Any, location: Sequence[Any]) -> "_Location":
        path: tuple[str, ...] = ()
        about: Mapping[str, Any] = {}
        section, parent = hint, None
        for part in location:
            if kinds := choices(hint):
                hint = kinds.get(part, Custom)
                continue
            if dataclasses.is_dataclass(hint):
                field = {field.name: field for field in dataclasses.fields(hint)}.get(part)
                section, hint, about = hint, field and field.type, field.metadata if field else {}
            elif hint == dict[str, AnyLearner]:
                hint = AnyLearner
            else:
                return cls(path, section, hint, about, parent, value, True)
            path, parent, value = (*path, str(part)), value, value.get(part)
        return cls(path, section, hint, about, parent, value, False)

    @property
    def is_section(self) -> bool:
        return dataclasses.is_dataclass(self.hint)


def _explained(error: Mapping[str, Any], place: _Location, root: Any, root_key: str) -> InputError:
    path = [*filter(None, [root_key]), *place.path]
    key, problem = ".".join(path), error["type"]
    if isinstance(cause := error.get("ctx", {}).get("error"), InputError):
        is_learner = place.hint in typing.get_args(AnyLearner)  # it cannot know its own key
        return InputError(f"{key}: {cause}") if is_learner else cause
    if place.hint is None:
        return _unknown_key(key.removesuffix(path[-1]), path[-1], place.section, root)
    if problem == "missing":
        return InputError(
            f"params.yaml lacks {key}. {place.about.get('description', '')} "
            "Copy it from a new project: adame init DIR"
        )
    kinds = list(choices(AnyLearner))
    if problem == "union_tag_invalid":
        known = [*kinds, *plugins.registered("learners")]
        return unknown_name(f"{key}.kind", error["ctx"]["tag"], known)
    if problem == "union_tag_not_found" and isinstance(place.value, dict | None):
        return InputError(f"{key}.kind is not set. Choose from: {', '.join(kinds)}.")
    if problem in ("union_tag_not_found", "dataclass_type", "dict_type") and not place.within:
        return InputError(
            f"{key or 'params.yaml'} is {_shown(place.value)}, and must be a section of "
            "`key: value` lines."
        )
    if problem == "too_short" and place.hint == dict[str, AnyLearner]:
        return InputError(f"{key} is empty. Add an entry, such as `main: {{kind: linear}}`.")
    return _bad_value(key, place, error)


def _unknown_key(prefix: str, name: str, cls: Any, root: Any) -> InputError:
    names = [field.name for field in dataclasses.fields(cls)]
    # The right name in the wrong section is likelier than a slip that spells another key.
    moved = [key for key in _keys(root, "") if f".{key}".endswith(f".{name}")]
    similar = difflib.get_close_matches(name.casefold(), names, n=1, cutoff=0.8 if moved else 0)
    spelt_out = [known for known in names if "".join(word[0] for word in known.split("_")) == name]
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


def _bad_value(key: str, place: _Location, error: Mapping[str, Any]) -> InputError:
    value, hint, limits = place.value, place.hint, place.about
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
    if kind == "tuple_type" and not place.within:
        return InputError(f"{stated}, and must be a list. Put it in brackets: [{_shown(value)}].")
    if kind in ("too_short", "string_too_short") and not place.within:
        return InputError(f"{stated}, and must not be empty.")
    where = f", which holds {_shown(error['input'])}" if place.within else ""
    point = " Write decimals with a point." if kind == "float_parsing" and "," in str(value) else ""
    return InputError(f"{stated}{where}. {error['msg']}.{point}")


def _shown(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_shown, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_shown(item)}" for key, item in value.items()) + "}"
    return "null" if value is None else str(value) or "''"
