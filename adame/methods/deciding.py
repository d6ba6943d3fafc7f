"""The last step of every method: telling it the domain if that is known, and the decision rule."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from adame.arrays import Floats
from adame.core.answers.decision import fit_offsets
from adame.core.mixtures import Mixtures
from adame.methods.aim import Aim
from adame.methods.ensemble import Ensemble
from adame.methods.members import Member

if TYPE_CHECKING:
    from adame.methods.context import Context

_STIFFNESS = {"balanced": 400.0, "worst-class": 40.0}
"""The class shares give nearly the best rule for the first, and only a start for the second."""


def decided(context: "Context", ensemble: Ensemble, aim: Aim) -> Ensemble:
    """`ensemble` with the rule that `aim` calls for, fitted to held-out scores on its rows."""
    if aim.params.domain_known and context.q:
        ensemble = replace(ensemble if ensemble.gate else _gated(context, ensemble), told=True)
    rule = aim.rule(len(ensemble.alpha))
    if ensemble.reweighted:
        rule = replace(rule, offsets=None)
    if rule.offsets is None or (aim.params.costs and aim.params.objective == "balanced"):
        return replace(ensemble, rule=rule)
    best = context.best

    def score(member: Member) -> Floats:
        """A model of all rows has no held-out scores, so the best family's folds stand in."""
        if member.fit_scores is None:
            member = best.views[member.view - 1] if member.view and best.views else best
        return member.held_out[aim.places]

    logits, gate = ensemble.run(score, aim.domains)
    goal = aim.goal(Mixtures(context.params.boost.floor))
    stiffness = _STIFFNESS[aim.params.objective]
    offsets = fit_offsets(logits, gate, rule.offsets, goal, stiffness, rule.costs)
    return replace(ensemble, rule=replace(rule, offsets=offsets))


def _gated(context: "Context", ensemble: Ensemble) -> Ensemble:
    """Under Q, with each member that can be asked as a domain asked as each under its gate."""
    count, own = context.trainer.domain_count, ensemble.pruned()
    members = tuple(view for member in own.members for view in member.views or (member,))
    columns = [
        weight * (np.eye(count) if member.views else np.ones((count, 1)))
        for member, weight in zip(own.members, own.alpha[0], strict=True)
    ]
    return replace(own, members=members, alpha=np.hstack(columns), gate=context.q)
