"""Small random problems, and an independent solver to check them with."""

import numpy as np

from adame.core.boosting import Problem
from adame.core.losses import softmax
from adame.core.mixtures import Mixtures
from adame.core.objective import GroupRisk


def random_problem(seed=0, rows=90, classes=3, count=3, members=5, sharp=3.0, penalty=0.01):
    """Member r is best on domain r mod `count`, and all members share some of their noise."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(classes, size=rows)
    domains = np.arange(rows) % count
    skill = np.where(np.arange(members)[:, None] % count == domains, 1.8, 0.5) / (1 + domains / 4)
    scores = skill[:, :, None] * np.eye(classes)[labels]
    scores += 0.7 * rng.normal(size=(rows, classes)) + rng.normal(size=scores.shape)
    gate_logits = sharp * np.eye(count)[domains] + rng.normal(size=(rows, count))
    return Problem(
        scores, gate_logits, GroupRisk(labels, domains, Mixtures()), np.full(members, penalty)
    )


def arrays(problem):
    """The first four arguments of `solve_weights`."""
    return problem.scores, softmax(problem.gate_logits), problem.risk.labels, problem.risk.groups


def cvxpy_optimum(scores, gate, labels, domains, penalty, mixtures):
    import cvxpy as cp

    members, rows, classes = scores.shape
    features = np.einsum("nl,rnc->cnlr", gate, scores).reshape(classes, rows, -1)
    alpha = cp.Variable(features.shape[2], nonneg=True)
    logits = cp.vstack([of_class @ alpha for of_class in features])
    row_losses = cp.log_sum_exp(logits, axis=0) - features[labels, np.arange(rows)] @ alpha
    count = domains.max() + 1
    averaging = (domains == np.arange(count)[:, None]) / np.bincount(domains)[:, None]
    losses = averaging @ row_losses
    low, high = mixtures.limits(count)
    level = cp.Variable()
    worst = low @ losses + (1 - low.sum()) * level + (high - low) @ cp.pos(losses - level)
    cost = np.tile(np.broadcast_to(penalty, members), gate.shape[1]) @ alpha
    return cp.Problem(cp.Minimize(worst + cost)).solve(solver="CLARABEL")
