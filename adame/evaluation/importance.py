"""Which columns matter: the loss of each whole model when one is shuffled within a domain.

To bound the cost, it takes only the domains that most methods find hardest, samples their examples,
and shuffles neighbouring columns together in a very wide table.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from adame.core.arrays import Floats, Ints
from adame.data.examples import Examples
from adame.data.inputs import Features
from adame.data.schema import DATE_SUFFIX
from adame.data.splits.partition import Partition
from adame.data.tables.features import make_features
from adame.evaluation.summary import Evaluation
from adame.jobs.job import Trained
from adame.learners.base import Workspace
from adame.learners.sharing import for_one_batch
from adame.methods.ensemble import Ensemble, Score
from adame.methods.members import Member
from adame.provenance.hashing import digest
from adame.provenance.storage import atomic

_DOMAINS, _COLUMNS = 8, 150
_SCORES, _FEWEST, _REPEATS = 120_000, 40, 3
"""The scores of one model in all, the fewest examples for a domain, and the most uses of each."""
_CELLS_AT_ONCE = 2_000_000


def with_importance(
    evaluation: Evaluation,
    ensembles: Mapping[str, Ensemble],
    examples: Examples,
    partition: Partition,
    replicate: int,
    given: tuple[pd.DataFrame, Callable[[pd.DataFrame], Score]] | None = None,
    cache: Path | None = None,
) -> Evaluation:
    """On the last split. `given` is a caller's own form of the table, and what scores it.

    Each model's scores are kept in the folder `cache`, so that new weights need no model to run.
    """
    table, split = examples.inputs, evaluation.split_names[-1]
    if not isinstance(table, Features) or table.parts or split not in partition.splits:
        return evaluation
    frame, scorer = given or (table.frame, partial(_typed_scorer, cache=cache))
    figures = (evaluated.splits[split] for evaluated in evaluation.methods.values())
    losses = [{d: x.mean for d, x in f.metrics[f.measure].domains.items()} for f in figures]
    columns, random = _columns(list(map(str, frame))), np.random.default_rng(replicate)
    # A domain-conditioned model scores each example as every domain, and as none.
    budget, drawn = _SCORES // (len(columns) * (len(partition.domain_names) + 1)), []
    count = min(max(budget // _FEWEST, 2), _DOMAINS)
    names = pd.DataFrame(losses).median().nlargest(count).index.tolist()
    quota = max(budget // len(names), _FEWEST)
    for index in map(examples.domain_names.index, names):
        candidates = np.flatnonzero((partition.splits == split) & (examples.domains == index))
        drawn.append(
            np.resize(random.permutation(candidates), min(quota, _REPEATS * len(candidates)))
        )
    rows, donors = np.concatenate(drawn), np.concatenate(list(map(random.permutation, drawn)))

    found: dict[str, list[np.ndarray]] = {method: [] for method in ensembles}
    shuffled, step = [[], *columns.values()], max(_CELLS_AT_ONCE // len(rows) // frame.shape[1], 1)
    for batch in (shuffled[start : start + step] for start in range(0, len(shuffled), step)):
        score, each = scorer(_copies(frame, rows, donors, batch)), np.tile(rows, len(batch))
        labels, gates = examples.labels[each], np.array(partition.clusters)[examples.domains[each]]
        for method, ensemble in ensembles.items():
            found[method] += np.split(ensemble.answer(score, gates).losses(labels), len(batch))

    importance, domains = {}, np.repeat(names, list(map(len, drawn)))
    for method, by_row in found.items():
        means = pd.DataFrame(np.transpose(by_row), dtype=float).groupby(domains).mean()
        means = means ** (1 / examples.task.power)
        rises = means.sub(means.pop(0), axis=0)
        importance[method] = rises.set_axis(list(columns), axis=1).to_dict()
    return replace(evaluation, importance=importance)


def _typed_scorer(frame: pd.DataFrame, cache: Path | None) -> Score:
    """A shuffle often gives an example the value that it had, so equal ones are scored once."""
    inputs, workspace = make_features(frame), for_one_batch(Workspace())
    distinct, rows, places = np.unique(inputs.digests, return_index=True, return_inverse=True)
    name, known = digest(distinct), dict[str, Floats]()

    def logits(trained: Trained) -> Floats:
        file = cache and cache / f"{digest(trained.key, name)}.npz"
        if file:
            # An archive has a checksum, so a damaged file is made again.
            with (
                suppress(OSError, ValueError, EOFError, KeyError, BadZipFile),
                np.load(file) as stored,
            ):
                return np.asarray(stored["logits"])
        found = np.asarray(trained.load().scores(inputs, rows, workspace), np.float32)
        if file:
            with atomic(file) as scratch:
                np.savez(scratch, logits=found)
        return found

    def score(member: Member) -> Floats:
        for trained in member.models:
            if trained.key not in known:
                known[trained.key] = logits(trained)
        return member.scores([known[trained.key] for trained in member.models])[places]

    return score


def _columns(names: list[str]) -> dict[str, list[int]]:
    """What is shuffled as one: a date with its calendar, and neighbours in a very wide table."""
    wholes = (name.rpartition(" (")[0] for name in names)
    owners = [w if w + DATE_SUFFIX in names else n for w, n in zip(wholes, names, strict=True)]
    distinct = list(dict.fromkeys(owners))
    runs = (run.tolist() for run in np.array_split(distinct, min(len(distinct), _COLUMNS)))
    return {
        " … ".join(dict.fromkeys([run[0], run[-1]])): np.flatnonzero(np.isin(owners, run)).tolist()
        for run in runs
    }


def _copies(frame: pd.DataFrame, rows: Ints, donors: Ints, batch: list[list[int]]) -> pd.DataFrame:
    """`rows` once for each entry of `batch`, whose columns come from `donors`."""
    parts = [
        cells.iloc[np.concatenate([donors if place in shuffled else rows for shuffled in batch])]
        for place, (_, cells) in enumerate(frame.items())
    ]
    return pd.concat([part.reset_index(drop=True) for part in parts], axis=1)
