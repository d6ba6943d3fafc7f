import numpy as np

from adame.core.dmsa import dmsa_gate, fit_dmsa
from adame.core.ensemble import combine
from adame.core.losses import cross_entropy
from adame.core.mixtures import Mixtures
from adame.core.objective import GroupRisk
from tests.core.problems import arrays, random_problem


def test_z_is_as_good_as_any_on_a_grid():
    scores, q, labels, domains = arrays(random_problem(rows=400, count=2, members=2, sharp=1.5))

    def excess(z):
        rows = cross_entropy(combine(scores, dmsa_gate(q, z), np.eye(2)), labels)[0]
        losses = np.array([rows[domains == k].mean() for k in range(2)])
        return losses.max() - z @ losses

    z = fit_dmsa(scores, q, GroupRisk(labels, domains, Mixtures()), domains)
    assert z.min() > 0
    assert abs(z.sum() - 1) < 1e-12
    assert excess(z) <= min(excess(np.array([s, 1 - s])) for s in np.linspace(0.01, 0.99, 99))


def test_z_serves_the_worst_of_groups_that_are_not_the_domains():
    scores, q, labels, domains = arrays(random_problem(rows=400, count=2, members=2, sharp=1.5))
    cells = np.unique(np.c_[domains, labels], axis=0, return_inverse=True)[1].ravel()
    risk = GroupRisk(labels, cells, Mixtures())

    def excess(z):
        losses = risk.losses(combine(scores, dmsa_gate(q, z), np.eye(2)))[0]
        return losses.max() - z @ losses.reshape(2, -1).mean(axis=1)

    z = fit_dmsa(scores, q, risk, domains)
    assert excess(z) <= min(excess(np.array([s, 1 - s])) for s in np.linspace(0.01, 0.99, 99))
