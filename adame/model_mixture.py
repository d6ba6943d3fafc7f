"""Which mixture of the sources some unlabelled inputs are, and the error to expect on them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from adame.core.mixture_estimate import estimate_mixture
from adame.errors import InputError
from adame.learners.model_files import read_arrays
from adame.model_ensemble import BatchScores, LoadedGate, probe
from adame.model_folder import PROFILE
from adame.model_profile import Comparison, Profile, embed

_FEW_INPUTS = 100
_HELD_ROWS = 100_000


@dataclass(frozen=True)
class Source:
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
    sources: list[Source]
    error: float | None
    """The sources' errors, weighted by their shares."""
    limit: float | None
    """The certificate at these shares. It does not allow for their being estimates."""
    unfamiliar: bool
    """The inputs look like no mixture of the sources, so neither figure applies."""
    warnings: list[str]


def estimate(folder: Path, entry: Mapping[str, Any], batches: Iterable[BatchScores]) -> Mixture:
    """`entry` is the manifest's `sources`."""
    q = LoadedGate.load(folder, entry["q"]) if entry["q"] else None
    model, random, count = probe(folder, entry), np.random.default_rng(0), 0
    comparison = None
    if (folder / PROFILE).exists():
        comparison = Comparison(Profile(**read_arrays(folder / PROFILE)))
    held, lots = np.empty((0, len(entry["names"]))), np.empty(0)
    for scores in batches:
        rows = np.arange(len(scores.inputs))
        count += len(rows)
        if comparison:
            comparison.add(embed(model, scores.inputs, rows, scores.workspace))
        held = np.vstack([held, scores.gate(q, rows)])
        lots = np.append(lots, random.random(len(rows)))
        if len(held) > _HELD_ROWS:  # keep a uniform sample
            kept = np.argpartition(lots, _HELD_ROWS)[:_HELD_ROWS]
            held, lots = held[kept], lots[kept]
    if not count:
        raise InputError("There are no inputs to estimate a mixture from. Give at least one.")
    shares = estimate_mixture(held, np.array(entry["prior"])).tolist()
    columns = zip(entry["names"], shares, entry["errors"], entry["limits"], strict=True)
    sources = [Source(*column) for column in columns]
    warnings = comparison.warnings() if comparison else []
    unfamiliar = bool(warnings)
    if unfamiliar:
        warnings.append("The expected error and its limit do not apply. Label a sample to measure.")
    if comparison is None:
        warnings.append(
            "The model was exported without its data, so cannot tell unfamiliar inputs."
        )
    if count < _FEW_INPUTS:
        warnings.append(f"With fewer than {_FEW_INPUTS} inputs the shares are rough.")
    error, limit = (_weighted(shares, entry[key]) for key in ("errors", "limits"))
    return Mixture(count, sources, error, limit, unfamiliar, warnings)


def _weighted(shares: list[float], figures: list[float | None]) -> float | None:
    """None if a source with a share of note has no figure."""
    known = [(share, one) for share, one in zip(shares, figures, strict=True) if one is not None]
    covered = sum(share for share, _ in known)
    return sum(share * one for share, one in known) / covered if covered > 0.999 else None
