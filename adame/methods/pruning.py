"""A member earns its time, as in Eq. 3 it earns its complexity.

Any weight, however small, costs a member's whole time. So before boosting, the pool is cut to the
part with the least log F + `boost.cost_penalty` · log2(cost of a prediction). A family's experts
stay or go together, since they share most of their work.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from adame.core.boosting import Problem
from adame.core.ensemble import combine
from adame.core.losses import softmax
from adame.core.solver import minimise
from adame.methods.context import Context
from adame.methods.ensemble import Ensemble, StandIns
from adame.methods.members import AsDomain, Member
from adame.methods.pool import generalists, is_trunk
from adame.methods.weighting import Role, problem_of, roles_of

_UNLIKELY, _LIKELY = 0.2, 0.35  # a domain's share of the gate


def paying_members(context: Context) -> list[Member]:
    """The pool, less each family and each family's experts that do not pay for their time."""
    pool, price = context.pool, context.params.boost.cost_penalty
    if not price or len(pool) == 1:
        return list(pool)
    objective = context.trainer.objective
    problem = problem_of(context, pool, context.gate, objective, anchored=False)
    gate = softmax(problem.gate_logits)
    masks = roles_of(pool, gate.shape[1])
    scores = {role: combine(problem.scores, gate, mask) for role, mask in masks.items()}
    stand_ins = stand_ins_of(context)

    def charged_loss(roles: Sequence[Role]) -> float:
        """Of a stack with one weight for each role."""
        stack = Problem(
            np.stack([scores[role] for role in roles]),
            np.zeros((len(gate), 1)),
            problem.risk,
            np.array([masks[role].mean(axis=0) @ problem.penalties for role in roles]),
            objective.offsets(1),
        )
        loss = minimise(stack.objective(), np.full((1, len(roles)), 1 / len(roles))).objective
        alpha = np.sum([masks[role] for role in roles], axis=0)
        cost = Ensemble(pool, alpha, context.gate, stand_ins=stand_ins).prediction_cost
        return float(np.log(max(loss, 1e-12)) + price * np.log2(cost))

    kept = list(masks)
    least = charged_loss(kept)
    while options := _with_one_less(kept):
        losses = [charged_loss(roles) for roles in options]
        if min(losses) >= least:
            break
        kept, least = options[int(np.argmin(losses))], min(losses)
    return [member for member in pool if Role.of(member) in kept]


def _with_one_less(roles: Sequence[Role]) -> list[list[Role]]:
    """Without one family's experts, or without a whole family."""
    options = [
        [role for role in roles if role.family != gone.family or gone.experts > role.experts]
        for gone in roles
    ]
    return [option for option in options if option]


def stand_ins_of(context: Context) -> StandIns | None:
    """Each domain-conditioned model, asked with no domain, stands in for its unlikely domains.

    A trunk needs no stand-in, since one pass gives all of its branches.
    """
    families = context.params.finetune.families
    names = {
        view.name: member.name
        for member in generalists(context.pool)
        for view in member.views
        if isinstance(view.view, AsDomain) and not is_trunk(families[member.name])
    }
    wanted = names and context.params.boost.cost_penalty
    return StandIns(names, _UNLIKELY, _LIKELY) if wanted else None


def within_pool(context: Context, ensemble: Ensemble) -> Ensemble:
    """`ensemble` with the whole pool as its first members, and with the pool's stand-ins."""
    members = tuple(dict.fromkeys([*context.pool, *ensemble.members]))
    alpha = np.zeros((len(ensemble.alpha), len(members)))
    alpha[:, [members.index(member) for member in ensemble.members]] = ensemble.alpha
    return replace(ensemble, members=members, alpha=alpha, stand_ins=stand_ins_of(context))
