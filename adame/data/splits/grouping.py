"""Keeps near copies together: a model that has learnt one of them knows the others.

A column becomes the group if examples that share its value are four times as close to each other as
to those with the next value. One that is named for people needs much less, and one that is named
for a place is never a group. Texts are compared by their runs of three words, and images as
thumbnails or, if there are over 30,000, as files.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from adame.core.arrays import Ints
from adame.data.copies import group_column, near_copies
from adame.data.examples import Examples
from adame.data.inputs import Features, Inputs
from adame.data.splits.splitting import MOST_COPIED, SplitParams
from adame.data.splits.strata import codes
from adame.data.splits.timeline import Timeline


def mark_group_column(inputs: Inputs) -> Inputs:
    """For data that names no groups. A column that ties near copies will be the group."""
    if not (isinstance(inputs, Features) and inputs.schema):
        return inputs
    schema = inputs.schema
    names = [f.name for f in schema.features if f.type in ("number", "category", "cased", "code")]
    found = group_column(inputs.frame, names)
    features = (replace(f, identifies="groups") if f.name == found else f for f in schema.features)
    return replace(inputs, schema=replace(schema, features=tuple(features)))


def marked_column(inputs: Inputs) -> str | None:
    features = inputs.schema.features if inputs.schema else ()
    return next((feature.name for feature in features if feature.identifies == "groups"), None)


def group_copies(
    examples: Examples, inputs: Inputs | None = None, seconds: float = np.inf
) -> Examples:
    """The examples with their `copies`, which become the groups unless the data has its own.

    A benchmark's splits are fixed, so its examples are left alone. `inputs` are compared in place
    of the examples' own, if those are in a form that only the user's members read. The search takes
    about `seconds` at most.
    """
    if examples.official_splits:
        return examples
    inputs, rows = examples.inputs if inputs is None else inputs, np.arange(len(examples))
    has_groups = count_grouped(examples.groups) > 0
    if isinstance(inputs, Features) and (column := marked_column(inputs)):
        values = pd.factorize(inputs.frame[column])[0]
        copies = groups = pd.factorize(np.where(values < 0, -1 - rows, values))[0]
    else:
        found = near_copies(inputs, examples.domains, seconds)
        chained = _largest(found.likely) > 3 * _largest(found.clear)  # strangers were linked
        copies = groups = found.clear if chained or has_groups else found.likely
        missed = count_grouped(found.likely) - count_grouped(found.clear)
        if not has_groups and missed > 2 * MOST_COPIED * len(rows):
            copies = np.zeros_like(rows)  # they shade into strangers, so any two may be copies
    if has_groups or not count_grouped(groups):
        return replace(examples, copies=copies)
    groups = _splittable(groups, examples)
    if examples.times is not None and Timeline(examples.times, groups).groups_outlast(
        SplitParams.test
    ):
        groups = examples.groups  # they recur all along, as they will when the model is in use
    return replace(examples, groups=groups, copies=copies)


def count_grouped(groups: Ints) -> int:
    """How many examples share their group with another."""
    sizes = np.unique(groups, return_counts=True)[1]
    return int(sizes[sizes > 1].sum())


def _largest(groups: Ints) -> int:
    return int(np.bincount(groups).max())


def _splittable(groups: Ints, examples: Examples) -> Ints:
    """Groups that respect the splits which the data gives, and leave each domain enough of them."""
    rows = np.arange(len(groups))
    cells = codes(groups, examples.domains)
    share = np.bincount(cells)[cells] / np.bincount(examples.domains)[examples.domains]
    groups = np.where(np.isin(groups, groups[share > 0.125]), -1 - rows, groups)
    numbers: Ints = pd.factorize(codes(examples.splits, groups))[0]
    return numbers
