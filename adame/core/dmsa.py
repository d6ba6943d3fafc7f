"""Discriminative multiple-source adaptation (Cortes et al. 2020), as a reconstruction."""

import numpy as np
from scipy.optimize import minimize

from adame.core.arrays import Floats, Ints
from adame.core.losses import cross_entropy
from adame.core.objective import GroupRisk

LEAST_SHARE = 1e-6


def dmsa_gate(q: Floats, z: Floats) -> Floats:
    """The gate (n, p) that is proportional to z_k·Q(k | x); `q` is (n, p) and `z` (p,)."""
    weights = q * z
    gate: Floats = weights / weights.sum(axis=1, keepdims=True)
    return gate


def fit_dmsa(expert_scores: Floats, q: Floats, risk: GroupRisk, domains: Ints) -> Floats:
    """The z (p,) on the simplex that minimises max_g L_g(z) − Σ_j z_j·L_j(z).

    L_g is the cross-entropy on group g of `expert_scores` (p, n, C) under `dmsa_gate`,
    and L_j is its mean over the groups of domain j. In the paper, the groups are the domains. `q`
    is (n, p) and `domains` is (n,). The problem is not convex, so the result is the best of the
    local searches from equal shares and from the domains' sizes.
    """
    count = len(expert_scores)
    if count == 1:
        return np.ones(1)
    sizes = np.bincount(domains, minlength=count)
    by_group = (risk.groups == np.arange(risk.groups.max() + 1)[:, None]) * risk.shares
    by_domain = (domains == np.arange(count)[:, None]) * risk.shares
    by_domain /= by_domain.sum(axis=1, keepdims=True).clip(1e-12)

    def excess(z: Floats) -> tuple[Floats, Floats]:
        """L_g − Σ z_j·L_j for each group (groups,), and its Jacobian (groups, p)."""
        z = np.maximum(z, LEAST_SHARE)
        gate = dmsa_gate(q, z)
        logits = np.einsum("np,pnc->nc", gate, expert_scores)
        row_losses, residual = cross_entropy(logits, risk.labels)
        along = np.einsum("nc,pnc->np", residual, expert_scores)
        along -= (gate * along).sum(axis=1, keepdims=True)
        above_mixture = by_group - z @ by_domain
        jacobian = above_mixture @ (gate * along) / z - by_domain @ row_losses
        return above_mixture @ row_losses, jacobian

    # The unknowns are z and t: minimise t, subject to every excess being at most t.
    last = np.eye(count + 1)[-1]
    constraints = [
        {"type": "eq", "fun": lambda v: v[:-1].sum() - 1, "jac": lambda v: 1 - last},
        {
            "type": "ineq",
            "fun": lambda v: v[-1] - excess(v[:-1])[0],
            "jac": lambda v: np.c_[-excess(v[:-1])[1], np.ones(len(by_group))],
        },
    ]

    def search(z: Floats) -> Floats:
        found = minimize(
            lambda v: (v[-1], last),
            np.r_[z, excess(z)[0].max()],
            jac=True,
            method="SLSQP",
            bounds=[(LEAST_SHARE, 1)] * count + [(None, None)],
            constraints=constraints,
            options={"maxiter": 60, "ftol": 1e-8},
        ).x[:-1]
        shares: Floats = np.maximum(found, LEAST_SHARE)
        return shares / shares.sum() if np.isfinite(shares).all() else z

    starts: list[Floats] = [np.full(count, 1 / count), (sizes + 1) / (sizes + 1).sum()]
    return min([*starts, *map(search, starts)], key=lambda z: float(excess(z)[0].max()))
