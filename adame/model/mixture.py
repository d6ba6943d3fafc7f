"""Which mixture of the domains some unlabelled inputs are, and the error to expect on them.

Q cannot tell when inputs are no such mixture: its probabilities add up to 1 on any input. So they
are also compared with a profile of the features that a model sees in each domain. A profile holds
means and a covariance, and no training example.

Inputs are unfamiliar if a fifth of them lie further from every domain, or nearer to one's centre,
than 99% of the domains' own examples. So they are if their mean is more than one standard
deviation, beyond chance, from the mean of every mixture.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.optimize import nnls
from scipy.special import bdtrc

from adame.core.arrays import Floats, Ints
from adame.core.mixtures import estimate_mixture
from adame.data.inputs import Inputs
from adame.data.splits.partition import Partition
from adame.errors import InputError
from adame.learners.base import Model, Workspace
from adame.learners.model_files import read_arrays
from adame.learners.tabular.tree_model import TreeModel
from adame.methods.ensemble import Ensemble, Gate
from adame.methods.scoring import BatchScores
from adame.model.ensemble import Reader
from adame.model.folder import PROFILE

_WIDTH = 128
_DOMAIN_ROWS = 600
_TAIL = 0.01
_STRAY_SHARE = 0.2
_FALSE_ALARM = 1e-3
_FEW_INPUTS = 100
_HELD_ROWS = 100_000


def embed(model: Model, inputs: Inputs, rows: Ints, workspace: Workspace) -> Floats:
    """(len(rows), d) the model's features, folded by a count sketch if there are over 128."""
    if isinstance(model, TreeModel):  # whose features are only its scores
        features = model.table.transform(inputs, rows, workspace)
    else:
        features = model.features(inputs, rows, workspace)
    width = features.shape[1]
    if width > _WIDTH:
        # Knuth's multiplicative hash, since a generator's stream may change between releases.
        columns = np.arange(width, dtype=np.uint64)
        signs = (columns**2 * np.uint64(2654435761) >> np.uint64(31) & np.uint64(1)) * 2.0 - 1
        features = features @ sparse.csr_array((signs, (columns, columns % np.uint64(_WIDTH))))
    return np.asarray(features.toarray() if sparse.issparse(features) else features, np.float64)


@dataclass(frozen=True, eq=False)
class Profile:
    whitening: Floats
    """(d, d) maps an embedding to units of the spread within a domain."""
    means: Floats
    """(p, d) each domain's, whitened."""
    counts: Ints
    """(p,) the examples behind each mean."""
    distances: Floats
    """(m,) from training examples that fitted nothing here to the nearest mean, squared."""

    @classmethod
    def fit(cls, features: Floats, domains: Ints) -> Self:
        """From `features` (n, d) and `domains` (n,). Every second example of a domain gauges it."""
        by_domain = [features[domains == domain] for domain in np.unique(domains)]
        centres = np.stack([rows[::2].mean(axis=0) for rows in by_domain])
        spread = np.vstack(
            [rows[::2] - centre for rows, centre in zip(by_domain, centres, strict=True)]
        )
        count, width = spread.shape
        variances, axes = np.linalg.eigh(spread.T @ spread / count)
        # Few examples underrate the small variances, and any new example would then look far away.
        ridge = (0.05 + width / count) * variances.sum() / max(width, 1) + 1e-12
        whitening = axes / np.sqrt(variances + ridge)
        others = np.vstack([rows[1::2] for rows in by_domain])
        distances = np.sort(_nearest(others @ whitening, centres @ whitening))
        means = np.stack([rows.mean(axis=0) for rows in by_domain]) @ whitening
        return cls(whitening, means, np.array([len(rows) for rows in by_domain]), distances)


def profile_of(
    ensemble: Ensemble, q: Gate | None, inputs: Inputs, partition: Partition, workspace: Workspace
) -> Profile:
    """Of a sample of each domain, as Q's first model, or else a member's, sees it."""
    model = (q.member if q else ensemble.pruned().members[0]).models[0].load()
    # A network's features differ on the examples that it learnt from. A table's columns do not.
    rows = partition.fit_rows if inputs.kind == "table" else partition.rows_scored(0)
    rows = np.random.default_rng(0).permutation(rows)
    domains = partition.domains[rows]
    rows = np.sort(
        np.hstack([rows[domains == domain][:_DOMAIN_ROWS] for domain in np.unique(domains)])
    )
    return Profile.fit(embed(model, inputs, rows, workspace), partition.domains[rows])


class Resemblance:
    """Takes new inputs batch by batch, in constant memory."""

    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self._total = np.zeros(len(profile.whitening))
        self.count = self.strays = 0
        # Too near counts too: a text with no known word lies at the centre of all texts.
        self._rank = int(_TAIL * len(profile.distances))
        self._low, self._high = 0.0, np.inf
        if len(profile.distances):
            self._low = 0.8 * float(profile.distances[self._rank])
            self._high = float(profile.distances[-1 - self._rank])

    def add(self, features: Floats) -> None:
        points = features @ self._profile.whitening
        distances = _nearest(points, self._profile.means)
        self.count += len(points)
        self.strays += int(((distances < self._low) | (distances > self._high)).sum())
        self._total += points.sum(axis=0)

    def warnings(self) -> list[str]:
        profile, found = self._profile, []
        usual = min(1.0, 2 * (self._rank + 1) / (len(profile.distances) + 1))
        by_chance = bdtrc(self.strays - 1, self.count, usual)
        if self.strays >= max(_STRAY_SHARE, 2 * usual) * self.count and by_chance < _FALSE_ALARM:
            found.append(
                f"{self.strays / self.count:.0%} of the inputs look like none of the sources, "
                f"against up to {usual:.0%} of the sources' own."
            )
        if len(profile.distances):
            distance, noise = self._from_mixtures()
            if distance**2 > 1 + 3 * noise:
                found.append(
                    "On average the inputs look like none of the sources: their mean is "
                    f"{distance:.1f} standard deviations from that of the nearest mixture."
                )
        return found

    def _from_mixtures(self) -> tuple[float, float]:
        """The distance from the inputs' mean to the means' hull, and its square by chance."""
        profile = self._profile
        gaps = (profile.means - self._total / self.count).T
        # Scaling this solution to add up to 1 gives the least |gaps @ shares| on the simplex.
        shares = nnls(np.vstack([gaps, np.ones(gaps.shape[1])]), np.eye(len(gaps) + 1)[-1])[0]
        shares /= shares.sum()
        noise = profile.distances.mean() * (1 / self.count + shares**2 @ (1 / profile.counts))
        return float(np.linalg.norm(gaps @ shares)), float(noise)


def _nearest(points: Floats, means: Floats) -> Floats:
    nearest: Floats = np.min([((points - mean) ** 2).sum(axis=1) for mean in means], axis=0)
    return nearest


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
    """The inputs look like no mixture of the domains, so neither figure applies."""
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
        """(n, p) Q on one batch, which is compared with the profile too."""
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
    """The number of examples, and a uniform sample of them that fits in memory."""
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
    """None if a domain with a share of note has no figure."""
    known = [
        (share, figure) for share, figure in zip(shares, figures, strict=True) if figure is not None
    ]
    covered = sum(share for share, _ in known)
    total = sum(share * figure**power for share, figure in known)
    return (total / covered) ** (1 / power) if covered > 0.999 else None
