"""Which mixture of the domains some unlabelled inputs are, and the error to expect on them.

Q cannot tell when inputs are no such mixture: its probabilities add up to 1 on any input. So a
table's columns are also compared with those of training.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from adame.core.arrays import Floats
from adame.core.mixtures import estimate_mixture
from adame.data.inputs import Features
from adame.errors import InputError
from adame.evaluation.changes import Change
from adame.methods.ensemble import Gate
from adame.methods.scoring import BatchScores

_FEW_INPUTS = 100
_HELD_ROWS = 50_000


@dataclass(frozen=True)
class DomainShare:
    name: str
    share: float
    """Its estimated share of the inputs."""
    error: float | None
    """The model's error on its evaluated examples, if it had any."""
    limit: float | None
    """The certificate's upper limit on that error, where there is one."""


@dataclass(frozen=True)
class Mixture:
    inputs: int
    sources: list[DomainShare]
    error: float | None
    """The error at these shares. Here and in `sources`, a regression's is its RMSE."""
    limit: float | None
    """The certificate at these shares. It does not allow for their being estimates."""
    unfamiliar: bool
    """A column is as in no mixture of the domains, so neither figure applies."""
    warnings: list[str]
    changes: list[Change]


def read_batch(q: Gate | None, scores: BatchScores) -> tuple[Floats, pd.DataFrame]:
    """Q (n, p) on one batch, and its columns, if it has any."""
    inputs, rows = scores.inputs, np.arange(len(scores.inputs))
    frame = inputs.frame if isinstance(inputs, Features) else pd.DataFrame(index=rows)
    return q.weights(scores.of(q.member, rows)) if q else np.ones((len(rows), 1)), frame


def mixture_of(
    manifest: Mapping[str, Any],
    batches: Iterable[tuple[Floats, pd.DataFrame]],
    changes_in: Callable[[pd.DataFrame], list[Change]],
) -> Mixture:
    """From what `read_batch` gave for each batch."""
    entry, power = manifest["sources"], 1 if manifest["class_names"] else 2  # an RMSE's square adds
    count, q, frame = _sample(batches)
    shares = estimate_mixture(q, np.array(entry["prior"])).tolist()
    columns = zip(entry["names"], shares, entry["errors"], entry["limits"], strict=True)
    try:
        changes = changes_in(frame)
        warnings = list(map(str, changes))
    except InputError as unchecked:
        changes, warnings = [], [str(unchecked)]
    if unfamiliar := bool(changes):
        warnings.append("The expected error and its limit do not apply. Label a sample.")
    if count < _FEW_INPUTS:
        warnings.append(f"With fewer than {_FEW_INPUTS} inputs the shares are rough.")
    error, limit = (_weighted(shares, entry[key], power) for key in ("errors", "limits"))
    sources = [DomainShare(*row) for row in columns]
    return Mixture(count, sources, error, limit, unfamiliar, warnings, changes)


def _sample(batches: Iterable[tuple[Floats, pd.DataFrame]]) -> tuple[int, Floats, pd.DataFrame]:
    """The number of examples, and a uniform sample of them that fits in memory."""
    random, count, lots = np.random.default_rng(0), 0, np.empty(0)
    qs, frames = list[Floats](), list[pd.DataFrame]()
    for q, frame in batches:
        count += len(q)
        qs, frames, lots = [*qs, q], [*frames, frame], np.append(lots, random.random(len(q)))
        if len(lots) > 2 * _HELD_ROWS:
            kept = np.argpartition(lots, _HELD_ROWS)[:_HELD_ROWS]
            qs, frames, lots = [np.vstack(qs)[kept]], [pd.concat(frames).iloc[kept]], lots[kept]
    if not count:
        raise InputError("There are no inputs to estimate a mixture from. Give at least one.")
    # Rows that came since the last thinning were not thinned, so only the lowest lots are uniform.
    kept = np.sort(lots.argsort()[:_HELD_ROWS])
    return count, np.vstack(qs)[kept], pd.concat(frames).iloc[kept]


def _weighted(shares: list[float], figures: list[float | None], power: int) -> float | None:
    """None if a domain with a share of note has no figure."""
    known = [
        (share, figure) for share, figure in zip(shares, figures, strict=True) if figure is not None
    ]
    covered = sum(share for share, _ in known)
    total = sum(share * figure**power for share, figure in known)
    return (total / covered) ** (1 / power) if covered > 0.999 else None
