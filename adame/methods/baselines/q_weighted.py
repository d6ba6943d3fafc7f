"""Baselines that put each domain's expert under Q: `q-ensemble` and `dmsa`."""

from dataclasses import replace

import numpy as np

from adame.core.dmsa import fit_dmsa
from adame.core.gate import GateHead
from adame.core.mixtures import Mixtures
from adame.methods.context import Context
from adame.methods.ensemble import Ensemble, training_flops
from adame.methods.pool import each_domain, merit, parents


def q_ensemble(context: Context) -> Ensemble:
    """Σ_k Q(k | x) · h_k(x), with the family whose experts do best on held-out rows."""
    q = context.q
    options = []
    for parent in parents(context.pool):
        members = each_domain(context.trainer, context.pool, parent.family)
        flops = training_flops([parent, *members, *([q.member] if q else [])])
        options.append(Ensemble(tuple(members), np.eye(len(members)), q, flops))
    return min(options, key=lambda fit: merit(context.trainer, fit.logits(lambda m: m.held_out)))


def dmsa(context: Context) -> Ensemble:
    base, trainer = context.fit(q_ensemble), context.trainer
    if base.gate is None:
        return base
    scores = np.stack([member.held_out for member in base.members])
    q = base.gate.weights(base.gate.member.held_out)
    if (offsets := trainer.objective.offsets(len(scores))) is not None:
        scores = scores + offsets[:, None]
    z = fit_dmsa(scores, q, trainer.objective.risk(Mixtures()), trainer.fit_domains)
    head = GateHead(np.eye(len(z)), np.log(np.maximum(z, 1e-12)))
    return replace(base, gate=base.gate.then(head))
