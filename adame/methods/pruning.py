"""A member earns its time, as in Eq. 3 it earns its complexity.

Any weight, however small, costs a member's whole time. So before boosting, members leave the pool
for as long as that lowers log(loss) + `boost.cost_penalty` · log2(cost of a prediction), both for
the average loss and for F. A family's experts stay or go together, since they share most work.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from adame.core.arrays import Floats
from adame.core.ensemble import combine
from adame.core.losses import softmax
from adame.core.solver import minimise
from adame.methods.context import Context
from adame.methods.ensemble import Ensemble, StandIns
from adame.methods.members import AsDomain, Member
from adame.methods.pool import generalists, is_trunk
from adame.methods.weighting import Role, problem_of, roles_of, stacked

_UNLIKELY, _LIKELY = 0.35, 0.5  # shares of the gate, so that two domains at most are asked


@dataclass(frozen=True)
class _Stack:
    """One weight for each role, fitted to the average loss, where small domains add no noise."""

    weights: dict[Role, float]
    charged_losses: Floats
    """(2,) the logarithms of the average loss and of F, each with the charge for time."""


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

    def judged(start: dict[Role, float]) -> _Stack:
        members = np.stack([scores[role] for role in start])
        penalties = np.array([masks[role].mean(axis=0) @ problem.penalties for role in start])
        stack = stacked(members, penalties, objective)
        found = minimise(stack.objective(), np.array([[*start.values()]]))
        worst = replace(stack, risk=problem.risk, offsets=objective.offsets(1))
        losses = np.array([found.objective, worst.objective().at(found.alpha).value])
        alpha = np.sum([masks[role] for role in start], axis=0)
        cost = Ensemble(pool, alpha, context.gate, stand_ins=stand_ins).prediction_cost
        weights = dict(zip(start, found.alpha[0].tolist(), strict=True))
        return _Stack(weights, np.log(losses.clip(1e-12)) + price * np.log2(cost))

    best = judged(dict.fromkeys(masks, 1 / len(masks)))
    while options := _with_one_less(list(best.weights)):
        stacks = [judged({role: best.weights[role] for role in roles}) for roles in options]
        rises = [float((stack.charged_losses - best.charged_losses).max()) for stack in stacks]
        if min(rises) >= 0:
            break
        best = stacks[int(np.argmin(rises))]
    return [member for member in pool if Role.of(member) in best.weights]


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
