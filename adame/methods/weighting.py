"""The convex problem that weighs a pool, from the params and the members' held-out scores."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from adame.core.arrays import Floats
from adame.core.boosting import Problem
from adame.core.bounds import rademacher
from adame.core.ensemble import combine
from adame.core.losses import softmax
from adame.core.mixtures import Mixtures
from adame.core.objective import Anchor, GroupRisk
from adame.core.solver import minimise
from adame.data.names import unknown_name
from adame.methods.context import Context
from adame.methods.ensemble import Ensemble, Gate
from adame.methods.members import Member
from adame.methods.objective import Objective
from adame.methods.params import BoostParams

_CERTAIN = 50.0  # a logit


class Role(NamedTuple):
    """A family's all-domain member, or all of its experts."""

    family: str | None
    experts: bool

    @classmethod
    def of(cls, member: Member) -> "Role":
        return cls(member.family, member.domain is not None)


def mixtures(params: BoostParams, domain_names: Sequence[str]) -> Mixtures:
    """Λ. A domain that `boost.bounds` leaves out may have any weight."""
    if params.bounds is None:
        return Mixtures(params.floor)
    for name in params.bounds:
        if name not in domain_names:
            raise unknown_name("boost.bounds", name, domain_names)
    return Mixtures(bounds=tuple(params.bounds.get(name, (0.0, 1.0)) for name in domain_names))


def problem_of(
    context: Context,
    pool: Sequence[Member],
    gate: Gate | None,
    objective: Objective,
    anchored: bool = True,
) -> Problem:
    params, known = context.params.boost, objective.params.domain_known
    gate_logits = gate.fit_logits[objective.places] if gate else np.zeros((len(objective.rows), 1))
    gates = gate_logits.shape[1]
    problem = Problem(
        np.stack([member.held_out[objective.places] for member in pool]),
        _CERTAIN * np.eye(gates)[objective.domains] if gate and known else gate_logits,
        objective.risk(mixtures(params, objective.partition.domain_names)),
        np.array([penalty(context, member) for member in pool]),
        objective.offsets(gates),
        tilt=params.tilt_gate and not known,
    )
    if params.baseline == "own-best":
        best = np.min([_losses(problem, scores) for scores in problem.scores], axis=0)
        problem = replace(problem, risk=replace(problem.risk, baselines=best - best.min()))
    if params.shrink is None or gates == 1 or not anchored:
        return problem
    anchor = Anchor(shared_weights(problem, pool, objective), params.shrink / len(objective.rows))
    return replace(problem, anchor=anchor, penalties=problem.penalties / gates)


def penalty(context: Context, member: Member) -> float:
    """β1·R + β2, with R at the size of the examples that the member was last trained for."""
    domains = context.trainer.fit_domains
    rows = len(domains) if member.domain is None else int((domains == member.domain).sum())
    complexity = rademacher(member.capacity, rows, member.clip)
    return context.params.boost.beta1 * complexity + context.params.boost.beta2


def stacked(scores: Floats, penalties: Floats, objective: Objective) -> Problem:
    """A plain stack: one gate, and the average loss of all examples at the real class shares."""
    rows, partition = objective.rows, objective.partition
    weights, one_group = partition.weights_of(rows), np.zeros(len(rows), int)
    targets, loss = partition.targets[rows], objective.loss
    risk = GroupRisk(targets, one_group, Mixtures(), weights, loss, watch=objective.watch)
    return Problem(scores, np.zeros((len(rows), 1)), risk, penalties)


def stack_weights(scores: Floats, penalties: Floats, objective: Objective) -> Floats:
    """(members,) the best weights of a plain stack."""
    even = np.full((1, len(scores)), 1 / len(scores))
    weights: Floats = minimise(stacked(scores, penalties, objective).objective(), even).alpha[0]
    return weights


def roles_of(pool: Sequence[Member], gates: int) -> dict[Role, Floats]:
    """Each role's α (gates, members): an expert counts under its own gate, others under all."""
    masks: dict[Role, Floats] = {}
    for index, member in enumerate(pool):
        mask = masks.setdefault(Role.of(member), np.zeros((gates, len(pool))))
        mask[slice(None) if member.domain is None else member.domain, index] = 1
    return masks


def shared_weights(problem: Problem, pool: Sequence[Member], objective: Objective) -> Floats:
    """α with one weight for each all-domain member, and one for all the experts of a family.

    So few weights can be fitted to the average loss of all examples, where small domains add no
    noise.
    """
    gate = softmax(problem.gate_logits)
    masks = np.array(list(roles_of(pool, gate.shape[1]).values()))
    scores = np.stack([combine(problem.scores, gate, mask) for mask in masks])
    weights = stack_weights(scores, masks.mean(axis=1) @ problem.penalties, objective)
    return np.tensordot(weights, masks, 1)


def calibrated(ensemble: Ensemble, objective: Objective) -> Ensemble:
    """Weights that were fitted to reweighted classes, rescaled to fit the real ones."""
    if objective.offsets(1) is None or objective.partition.scheme == "train":
        return ensemble
    gated = replace(ensemble, domain_known=objective.params.domain_known)
    logits, _ = gated.run(lambda member: member.held_out[objective.places], objective.domains)
    scale = stack_weights(logits[None], np.full(1, 1e-4), objective)
    return replace(ensemble, alpha=ensemble.alpha * scale)


def noisy_domain(context: Context, problem: Problem, mixture: Floats) -> str | None:
    """A warning, if most of λ (p,) went to a domain where no member beats a constant answer."""
    objective, domain = context.trainer.objective, int(mixture.argmax())
    if len(mixture) == 1 or mixture[domain] < 0.5 or context.params.boost.baseline != "none":
        return None
    inside = objective.domains == domain
    targets = problem.risk.labels[inside]
    weights = objective.partition.weights_of(objective.rows[inside])
    constant = objective.loss.constant(targets, weights, problem.scores.shape[2])
    options = [np.tile(constant, (len(targets), 1)), *problem.scores[:, inside]]
    losses = (objective.loss.each(scores, targets)[0] for scores in options)
    blind, *members = (of_rows @ weights for of_rows in losses)
    if min(members) < 0.99 * blind:
        return None
    name = objective.partition.domain_names[domain]
    return (
        f"The domain {name!r} takes {mixture[domain]:.0%} of the "
        "objective, yet no member predicts it better than a constant does. Its labels may be "
        "noise, at the other domains' cost. Check them, or set boost.baseline to own-best "
        "(in Python, baseline='own-best')."
    )


def _losses(problem: Problem, scores: Floats) -> Floats:
    """(groups,) of one member alone."""
    offsets = 0 if problem.offsets is None else softmax(problem.gate_logits) @ problem.offsets
    return problem.risk.losses(scores + offsets)[0]
