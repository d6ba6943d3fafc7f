"""Keeps some rows of a data set: named classes and domains, or a seeded sample."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from adame.core.arrays import Bools, Ints
from adame.data.examples import Examples
from adame.data.images.sequences import LinkedImages, Selected
from adame.data.inputs import Features, Images, Inputs, Texts
from adame.data.names import unknown_name
from adame.data.splits.partition import TRAIN
from adame.data.splits.strata import codes, ranks
from adame.errors import InputError

_SMOKE_DOMAINS = 10  # in each split; above the default `split.max_domains`, so clustering runs
_SMOKE_TRAINING_ROWS, _SMOKE_LEAST_TRAINING_ROWS = 300, 40  # in all, and in each domain
_SMOKE_EVALUATED_ROWS, _SMOKE_LEAST_EVALUATED_ROWS = 150, 4


def take(examples: Examples, rows: Ints) -> Examples:
    """These rows, with every class and only the domains that still occur."""
    if len(rows) == len(examples):
        return examples
    kept, domains = np.unique(examples.domains[rows], return_inverse=True)
    names = tuple(examples.domain_names[domain] for domain in kept)
    return replace(
        examples,
        inputs=take_inputs(examples.inputs, rows),
        labels=examples.labels[rows],
        domains=domains,
        groups=codes(examples.groups[rows]),
        splits=examples.splits[rows],
        weights=None if examples.weights is None else examples.weights[rows],
        times=None if examples.times is None else examples.times[rows],
        domain_names=names,
        minor_domains=tuple(name for name in examples.minor_domains if name in names),
    )


def keep_named(
    examples: Examples, classes: Sequence[str] | None, domains: Sequence[str] | None
) -> Examples:
    """The rows of these classes and domains. None keeps all. Names stay in the data's order."""
    if classes is None and domains is None:
        return examples
    wanted = _named("data.domains", domains, examples.domain_names)[examples.domains]
    if classes is not None:
        if examples.task.is_regression:
            raise InputError("data.classes is set, but data.task is regression. Set it to null.")
        wanted &= _named("data.classes", classes, examples.class_names)[examples.labels]
    examples = take(examples, np.flatnonzero(wanted))
    if examples.task.is_regression or (classes is None and examples.official_splits):
        return examples  # submission files need the benchmark's own class indices
    kept, labels = np.unique(examples.labels, return_inverse=True)
    return replace(
        examples, labels=labels, class_names=tuple(examples.class_names[label] for label in kept)
    )


def cap_domains(examples: Examples, limit: int) -> Examples:
    """At most `limit` rows of each domain, in whole groups, chosen without looking at a label.

    A domain's splits keep their proportions. Each keeps one group even if that passes the limit.
    A benchmark's groups may be huge and span its splits, so there rows are drawn singly.
    """
    groups = np.arange(len(examples)) if examples.official_splits else examples.groups
    _, first, group_of_row, sizes = np.unique(
        groups, return_index=True, return_inverse=True, return_counts=True
    )
    domains = examples.domains[first]
    cells = codes(domains, codes(examples.splits[first]))
    quotas = limit * np.bincount(cells, sizes)[cells] // np.bincount(domains, sizes)[domains]
    order = np.lexsort((np.random.default_rng(0).permutation(len(first)), cells))
    cells, sizes = cells[order], sizes[order]
    before = np.cumsum(sizes) - sizes
    before -= before[np.searchsorted(cells, cells)]
    kept = order[(before == 0) | (before + sizes <= quotas[order])]
    return take(examples, np.flatnonzero(np.isin(group_of_row, kept)))


def smoke_sample(examples: Examples) -> Examples:
    """A few hundred rows, spread over the splits, domains, groups and training classes."""
    splits = codes(examples.splits)
    cells = codes(splits, examples.domains)
    trains = np.isin(examples.splits, (TRAIN, ""))

    _, first, sizes = np.unique(cells, return_index=True, return_counts=True)
    large = ranks(splits[first], -sizes) < _SMOKE_DOMAINS
    training_cells = max(1, int(np.sum(large & trains[first])))
    evaluated_cells = max(1, int(np.sum(large & ~trains[first])))
    quotas = np.where(
        trains,
        max(_SMOKE_TRAINING_ROWS // training_cells, _SMOKE_LEAST_TRAINING_ROWS),
        max(_SMOKE_EVALUATED_ROWS // evaluated_cells, _SMOKE_LEAST_EVALUATED_ROWS),
    )

    # Take turns among classes, and within a class among groups, so that every fold gets some.
    shuffled = np.random.default_rng(0).permutation(len(examples))
    strata = codes(cells, np.where(trains, examples.task.classes(examples.labels), 0))
    turn_in_group = ranks(codes(strata, examples.groups), shuffled)
    turn_in_class = ranks(strata, turn_in_group, shuffled)
    kept = large[cells] & (ranks(cells, turn_in_class, shuffled) < quotas)
    return take(examples, np.flatnonzero(kept))


def _named(key: str, wanted: Sequence[str] | None, names: Sequence[str]) -> Bools:
    if wanted is None:
        return np.ones(len(names), dtype=bool)
    if not wanted:
        raise InputError(f"{key} is empty, which keeps no row. Name some, or set it to null.")
    for name in wanted:
        if name not in names:
            raise unknown_name(key, name, names)
    return np.array([name in wanted for name in names])


def take_inputs(inputs: Inputs, rows: Ints) -> Any:
    """These rows, as inputs of the same kind."""
    digests = inputs.digests[rows]
    if isinstance(inputs, Features):
        frame = inputs.frame.iloc[rows].reset_index(drop=True)
        parts = {name: take_inputs(part, rows) for name, part in inputs.parts.items()}
        return replace(inputs, digests=digests, frame=frame, parts=parts)
    if isinstance(inputs, Texts):
        return replace(inputs, digests=digests, items=[inputs.items[row] for row in rows.tolist()])
    if isinstance(inputs.items, LinkedImages):
        names = [inputs.items.names[row] for row in rows.tolist()]
        return Images(digests, replace(inputs.items, names=names))
    return replace(inputs, digests=digests, items=Selected(inputs.items, rows))
