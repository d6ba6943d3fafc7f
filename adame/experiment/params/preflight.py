"""Checks of params against the data, so that a slip in a late section costs no training."""

from collections.abc import Sequence
from copy import copy
from dataclasses import fields, is_dataclass, make_dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from adame.data.examples import Examples
from adame.data.inputs import Inputs, part_of
from adame.data.names import unknown_name
from adame.data.positive import named_class
from adame.data.schema import Kind
from adame.data.sources.registry import Progress, load_source
from adame.data.sources.wilds.catalog import find_folder
from adame.data.splits.splitting import VAL
from adame.errors import InputError
from adame.experiment.params.sections import Params
from adame.experiment.params.validation import build
from adame.learners.registry import AnyLearner
from adame.methods.entries import check_space, is_number
from adame.methods.objective import check_objective
from adame.methods.overrides import FAMILIES, value_at
from adame.methods.pool import with_parts
from adame.methods.registry import load_method
from adame.methods.variants import Scope, variants_of
from adame.methods.weighting import mixtures

RECIPE_FOR: dict[Kind, str] = {"image": "images", "text": "text", "table": "tabular"}
_NOUNS: dict[Kind, str] = {"image": "images", "text": "texts", "table": "feature columns"}


def own_examples(params: Params, root: Path, progress: Progress) -> Examples | None:
    """A user's own data, read before any project is written. None if it is to be downloaded."""
    data = params.data
    if data.source == "wilds":
        find_folder(data, root)
    if data.source == "wilds" or data.path is None:
        return None
    return load_source(data, root, False, progress)


def check_examples(params: Params, examples: Examples | None) -> None:
    if examples is None:
        check_entries(params)
        return
    check_kind(params, examples.inputs)
    if params.is_tuned:
        _check_judge(params.tune.by, examples)
    if len(examples.domain_names) <= params.split.max_domains:  # more get clustered, and renamed
        check_names(params, examples.domain_names, examples.class_names)


def _check_judge(by: str, examples: Examples) -> None:
    if by == "val" and VAL not in examples.splits:
        raise InputError(
            "tune.by is val, and no row is marked as val in the column data.split. Mark some, or "
            "set tune.by to held-out."
        )
    if by == "domain" and len(examples.domain_names) < 2:
        raise InputError("tune.by is domain, and the data has one domain. Set it to held-out.")


def check_kind(params: Params, inputs: Inputs) -> None:
    kind = inputs.kind
    for key, learner in _learners(params).items():
        if not any(part_of(inputs, read).kind == read for read in learner.reads):
            raise InputError(
                f"{key}.kind is {learner.kind}, which cannot read {_NOUNS[kind]}. Choose another "
                f"kind, or start from: adame init DIR --recipe {RECIPE_FOR[kind]} --data PATH"
            )
    check_entries(params, inputs)


def check_entries(params: Params, inputs: Inputs | None = None) -> None:
    """Each key and value of a row's `params`, and each end and choice of its `search`."""
    fit, kind = params.fit, params.train_q.learner.reads[-1]
    if inputs is not None:
        fit, kind = replace(fit, finetune=with_parts(fit.finetune, inputs)), inputs.kind
    for entry in params.entries:
        if not (entry.params or entry.search or params.is_tuned):
            continue
        scope = Scope(load_method(entry.method), fit, kind)
        for key, value in scope.dotted(entry.params):
            _check_value(scope, f"{entry.key}.params", key, value)
        space, section = entry.search, f"{entry.key}.search"
        if space is None:
            space, section = getattr(scope.method, "search", {}), f"{entry.method}.search"
            check_space(section, space)
        for key, values in space.items():
            for value in (values["low"], values["high"]) if isinstance(values, dict) else values:
                _check_value(scope, section, str(key), value)


def _check_value(scope: Scope, section: str, key: str, value: Any) -> None:
    stated = f"{section}.{key}"
    if key in scope.arguments:
        usual = scope.arguments[key]
        for fits, wanted in (is_number, "a number"), (_is_flag, "true or false"):
            if fits(usual) and not (fits(value) or value is None):
                raise InputError(f"{stated} is {value!r}, and must be {wanted}, like its default.")
        return
    if not scope.keys[key]:
        known = [*scope.arguments, *sorted(scope.keys, key=lambda name: name.count("."))]
        raise unknown_name(section, key, known)
    for place in scope.keys[key]:
        if place == FAMILIES:
            _check_families(stated, value, list(scope.fit.finetune.families))
        elif is_dataclass(owner := value_at(scope.params, place[:-1])):
            _check_field(stated, type(owner), place[-1], value)
            try:
                scope.applied({key: value})
            except InputError as error:  # it does not suit the learner's other keys
                raise InputError(f"{stated}: {error}") from None


def _check_field(stated: str, section: Any, name: str, value: Any) -> None:
    """By the type and the range that the key has in `params.yaml`."""
    [found] = (field for field in fields(section) if field.name == name)
    alone = make_dataclass("Section", [(name, found.type, copy(found))])
    read = build(alone, {name: value}, stated.removesuffix(f".{name}"))
    if isinstance(value, str) and not isinstance(getattr(read, name), str):
        raise InputError(f"{stated} is the text {value!r}. Write it without quotes.")


def _check_families(stated: str, names: Any, families: list[str]) -> None:
    if not (isinstance(names, list) and names):
        raise InputError(f"{stated} must list the families to keep, such as [{families[0]}].")
    for name in (name for name in names if name not in families):
        raise unknown_name(stated, str(name), families)


def _is_flag(value: Any) -> bool:
    return isinstance(value, bool)


def check_names(params: Params, names: Sequence[str], class_names: Sequence[str]) -> None:
    """Of the params that name domains or classes."""
    variants_of(params.entries, names)
    mixtures(params.boost, names).worst(np.zeros(len(names)))
    check_objective(params.objective_params, class_names, params.boost.bounds is not None)
    if params.data.positive is not None:
        named_class(class_names, params.data.positive)


def check_backbones(params: Params) -> None:
    """Find each pretrained model that the params name. It may download weights."""
    for key, learner in _learners(params).items():
        try:
            getattr(learner, "check", lambda: None)()
        except InputError as error:
            raise InputError(f"{key}: {error}") from None


def _learners(params: Params) -> dict[str, AnyLearner]:
    families = {
        f"finetune.families.{name}": learner for name, learner in params.finetune.families.items()
    }
    return {**families, "train_q.learner": params.train_q.learner}
