"""Theorem 1, term by term. The complexities are estimates, so the total is one too."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from adame.core.arrays import Floats, Ints
from adame.core.certificate import check_delta
from adame.core.ensemble import Scores, combine
from adame.core.mixtures import Mixtures

MARGINS = tuple(2 ** (-step / 4) for step in range(33))
"""The grid of ρ, from 1 down to 1/256."""


@dataclass(frozen=True)
class Terms:
    """The right-hand side of Theorem 1, for one domain or for a mixture of them."""

    margin_loss: float
    gate_complexity: float
    member_complexity: float
    log_n: float
    c: float
    rho_union: float
    """The price of choosing ρ after seeing the examples."""
    total: float


@dataclass(frozen=True, eq=False)
class Theorem1:
    """The bound at the ρ where its worst mixture is least."""

    rho: float
    domains: tuple[Terms, ...]
    worst: Terms
    mixture: Floats  # (p,) the λ of `worst`

    @property
    def vacuous(self) -> bool:
        """Whether the bound says nothing, since no error exceeds 1."""
        return self.worst.total >= 1


def rademacher(capacity: float, rows: int, clip: float) -> float:
    """The estimated Rademacher complexity of a model's scores over `clip`, on `rows` examples.

    `capacity` is the model's norm-based estimate of √m times the complexity of its logits. No
    family of functions into [−1, 1] has a complexity above 1.
    """
    return min(1.0, float(capacity) / (clip * math.sqrt(max(rows, 1))))


def theorem1(
    scores: Scores,
    gate: Floats,
    alpha: Floats,
    labels: Ints,
    domains: Ints,
    member_capacities: Floats | Sequence[float],
    gate_capacity: float,
    clip: float,
    delta: float,
    mixtures: Mixtures,
) -> Theorem1:
    """Theorem 1 for the ensemble with scores divided by `clip`, and α by its sum.

    `scores` is (members, n, C), `gate` (n, gates), `alpha` (gates, members), `labels` and
    `domains` (n,), and `member_capacities` (members,).
    """
    check_delta(delta)
    alpha = alpha / (alpha.sum() or 1.0)
    margins = _margins(combine(scores, gate, alpha) / clip, labels)
    count = int(domains.max()) + 1
    log_n = math.log(alpha.size)  # any member may sit under any gate, so each pair is a family

    def domain_terms(domain: int) -> list[list[float]]:
        in_domain = margins[domains == domain]
        rows = max(len(in_domain), 1)
        of_gate = rademacher(gate_capacity, rows, 1.0)
        of_members = alpha.sum(axis=0) @ [rademacher(c, rows, clip) for c in member_capacities]
        return [
            [
                np.mean(in_domain <= rho) if len(in_domain) else 1.0,
                8 / rho * of_gate,
                8 / rho * of_members,
                2 / rho * math.sqrt(log_n / rows),
                _c_term(rho, log_n, rows, delta / count),
                math.sqrt(math.log(math.log2(2 / rho)) / rows),
            ]
            for rho in MARGINS
        ]

    terms = np.array([domain_terms(domain) for domain in range(count)])  # (p, ρ, term)
    terms = np.concatenate([terms, terms.sum(axis=2, keepdims=True)], axis=2)
    best = int(np.argmin([mixtures.worst(totals) @ totals for totals in terms[:, :, -1].T]))
    chosen = terms[:, best]
    mixture = mixtures.worst(chosen[:, -1])
    per_domain = tuple(Terms(*row) for row in chosen.tolist())
    return Theorem1(MARGINS[best], per_domain, Terms(*(mixture @ chosen).tolist()), mixture)


def _margins(logits: Floats, labels: Ints) -> Floats:
    """Half the label's lead over the best other class: y·f(x), when there are two."""
    at_label = np.arange(len(labels)), labels
    others = logits.copy()
    others[at_label] = -np.inf
    lead: Floats = logits[at_label] - others.max(axis=1)
    return lead / 2


def _c_term(rho: float, log_n: float, rows: int, delta: float) -> float:
    """C(ρ, N, m, δ) in the explicit form of Deep Boosting."""
    # The ceiling counts functions drawn from the ensemble, so it is never less than one.
    draws = max(1, math.ceil(4 / rho**2 * math.log(rho**2 * rows / log_n))) if log_n else 1
    return math.sqrt(draws * log_n / rows + math.log(2 / delta) / (2 * rows))
