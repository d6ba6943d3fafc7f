"""The rule that keeps people's records out of a model: it stores nothing that is rare.

A category or a word that only one or two groups have, such as a name or an address, would tell
whoever holds the model that they were in the training data, and its weight would tell their label.
Groups are counted and not rows, since one patient's six visits are still one patient.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from adame.core.arrays import Ints
from adame.learners.base import Task

FEWEST_GROUPS = 3
DOMAIN_COLUMN = "(domain)"
"""What a domain-conditioned model reads. It holds our own numbers, and nothing of the data."""


def groups_of(task: Task) -> Ints:
    """(m,) each row's group, numbered from 0. With no groups, every row is its own."""
    if task.groups is None:
        return np.arange(len(task.rows))
    return np.unique(task.groups, return_inverse=True)[1]


def common_places(values: Ints, groups: Ints, most: int) -> Ints:
    """The `most` most frequent of the values that enough groups have, the most frequent first.

    `groups[i]` has `values[i]`, and both count from 0. Of equally frequent values the lower leads.
    """
    from scipy import sparse  # not above, because reading params imports this module

    if not len(values):
        return np.empty(0, int)
    pairs = sparse.csr_array((np.ones(len(values), bool), (groups, values)))  # which merges repeats
    allowed = np.flatnonzero(np.bincount(pairs.indices) >= FEWEST_GROUPS)
    return allowed[np.argsort(-np.bincount(values)[allowed], kind="stable")[:most]]


def common_values(cells: Any, groups: Ints, most: int) -> list[Any]:
    """Sorted: the `most` most frequent values of a pandas column that enough groups have."""
    found, values = cells.array.factorize()
    values, ranks = np.unique(np.array(values.tolist(), object), return_inverse=True)
    groups = np.arange(len(cells)) if cells.name == DOMAIN_COLUMN else groups
    places = common_places(ranks[found[found >= 0]], groups[found >= 0], most)
    return list(values[np.sort(places)])


def common_words(texts: Iterable[Iterable[str]], groups: Ints, most: int) -> list[str]:
    """The `most` words in the most texts, of those that enough groups use. A text is its words."""
    used = [set(text) for text in texts]
    words = sorted(set().union(*used))
    numbers = {word: number for number, word in enumerate(words)}
    found = np.array([numbers[word] for text in used for word in text], int)
    places = common_places(found, np.repeat(groups, list(map(len, used))), most)
    return [words[place] for place in places]
