"""Which mixture of the sources some unlabelled inputs are, and the error to expect on them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from adame.core.arrays import Floats
from adame.core.mixtures import estimate_mixture
from adame.errors import InputError
from adame.learners.model_files import read_arrays
from adame.methods.scoring import BatchScores
from adame.model.ensemble import Reader
from adame.model.folder import PROFILE
from adame.model.profile import Profile, Resemblance, embed

_FEW_INPUTS = 100
_HELD_ROWS = 100_000


@dataclass(frozen=True)
class DomainShare:
    name: str
    share: float
    """Its estimated share of the inputs."""
    error: float | None
    """The model's error on its evaluated rows, if it had any."""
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
    """The inputs look like no mixture of the sources, so neither figure applies."""
    warnings: list[str]


class MixtureEstimator:
    """Reads one set of inputs, batch by batch."""

    def __init__(self, folder: Path, manifest: Mapping[str, Any]) -> None:
        reader, entry = Reader(folder), manifest["sources"]
        self._power = 1 if manifest["class_names"] else 2  # an RMSE adds up as its square
        self._entry, self._probe, self._q = entry, reader.probe(entry), reader.gate(entry["q"])
        self._resemblance = None
        if (folder / PROFILE).exists():
            self._resemblance = Resemblance(Profile(**read_arrays(folder / PROFILE)))

    def read(self, scores: BatchScores) -> Floats:
        """(n, p) Q on one batch, which is compared with the sources too."""
        rows = np.arange(len(scores.inputs))
        if self._resemblance:
            self._resemblance.add(embed(self._probe, scores.inputs, rows, scores.workspace))
        q = self._q
        return q.weights(scores.of(q.member, rows)) if q else np.ones((len(rows), 1))

    def estimate(self, batches: Iterable[Floats]) -> Mixture:
        """From what `read` gave for each batch."""
        entry = self._entry
        count, q = _sample(batches, len(entry["names"]))
        if not count:
            raise InputError("There are no inputs to estimate a mixture from. Give at least one.")
        shares = estimate_mixture(q, np.array(entry["prior"])).tolist()
        columns = zip(entry["names"], shares, entry["errors"], entry["limits"], strict=True)
        warnings = self._resemblance.warnings() if self._resemblance else []
        if unfamiliar := bool(warnings):
            warnings.append("The expected error and its limit do not apply. Label a sample.")
        if self._resemblance is None:
            warnings.append("Exported without its data, this model cannot tell unfamiliar inputs.")
        if count < _FEW_INPUTS:
            warnings.append(f"With fewer than {_FEW_INPUTS} inputs the shares are rough.")
        error, limit = (_weighted(shares, entry[key], self._power) for key in ("errors", "limits"))
        return Mixture(
            count, [DomainShare(*row) for row in columns], error, limit, unfamiliar, warnings
        )


def _sample(batches: Iterable[Floats], width: int) -> tuple[int, Floats]:
    """The number of rows, and a uniform sample of them that fits in memory."""
    random, count = np.random.default_rng(0), 0
    held, lots = np.empty((0, width)), np.empty(0)
    for batch in batches:
        count += len(batch)
        held, lots = np.vstack([held, batch]), np.append(lots, random.random(len(batch)))
        if len(held) > _HELD_ROWS:
            kept = np.argpartition(lots, _HELD_ROWS)[:_HELD_ROWS]
            held, lots = held[kept], lots[kept]
    return count, held


def _weighted(shares: list[float], figures: list[float | None], power: int) -> float | None:
    """None if a source with a share of note has no figure."""
    known = [(share, one) for share, one in zip(shares, figures, strict=True) if one is not None]
    covered = sum(share for share, _ in known)
    total = sum(share * one**power for share, one in known)
    return (total / covered) ** (1 / power) if covered > 0.999 else None
