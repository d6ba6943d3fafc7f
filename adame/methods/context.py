"""The one fit: the pool, then Q, then the gate, and on those any method.

The paper's steps are plain functions: `train_pool`, `train_q`, `distill`, and last a method such as
`adame`. A stage of the pipeline calls one of them and stores its result. `prepare_context` calls
the first three in turn.
"""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np

from adame.core.arrays import Floats
from adame.core.boosting import Round
from adame.core.decision import fit_offsets
from adame.core.mixtures import Mixtures
from adame.learners.base import Learner
from adame.methods.clock import Clock
from adame.methods.ensemble import Ensemble, Gate
from adame.methods.gating import distill, train_q
from adame.methods.members import AsDomain, Member
from adame.methods.objective import Objective
from adame.methods.params import FitParams
from adame.methods.pool import (
    family_learner,
    generalists,
    merit,
    scores_in_use,
    train_pool,
    with_usable_families,
)
from adame.methods.requirement import flagging
from adame.methods.trainer import Trainer

_STIFFNESS = {"balanced": 400.0, "worst-class": 40.0}
"""The class shares give nearly the best rule for the first, and only a start for the second."""


@dataclass(frozen=True, eq=False)
class Context:
    """What every method is fitted from. Reading it trains nothing."""

    trainer: Trainer
    params: FitParams
    pool: tuple[Member, ...]
    q: Gate | None
    """None, like `gate`, when there is one domain."""
    gate: Gate | None
    clock: Clock = field(default_factory=Clock)
    warn: Callable[[str], None] = warnings.warn
    on_round: Callable[[Round, Ensemble], None] | None = None
    """Sees each round of `adame`, with the ensemble as it then stands."""
    earlier_fits: Mapping["Method", Ensemble] = field(default_factory=dict)
    """What `fit` returns for these methods, in place of fitting them."""
    q_is_given: bool = False
    """Q was not trained by `params.train_q.learner`, so it cannot be refitted."""
    _fits: dict["Method", Ensemble] = field(default_factory=dict, init=False, repr=False)

    def fit(self, method: "Method") -> Ensemble:
        """A method's ensemble with its decision rule. It is fitted once, however many ask."""
        if method not in self.fitted:
            found = method(self)
            if isinstance(found, Ensemble):  # the registry says what else is wrong
                found = decided(self, found, self.trainer.objective)
            self._fits[method] = found
        return self.fitted[method]

    @property
    def fitted(self) -> Mapping["Method", Ensemble]:
        return {**self.earlier_fits, **self._fits}

    @cached_property
    def best(self) -> Member:
        """The all-domain member of the family that single-model baselines use."""
        return min(
            generalists(self.pool),
            key=lambda m: merit(self.trainer, scores_in_use(self.trainer, m)),
        )

    @property
    def best_learner(self) -> Learner:
        return family_learner(self.trainer, self.params.finetune, self.pool, self.best.name)


Method: TypeAlias = Callable[[Context], Ensemble]


def prepare_context(trainer: Trainer, params: FitParams, clock: Clock | None = None) -> Context:
    """Train the pool, Q and the gate."""
    params, clock = with_usable_families(trainer, params), clock or Clock()
    pool = train_pool(trainer, params.finetune, clock)
    q = train_q(trainer, params.train_q.learner, clock)
    gate = q and distill(trainer, pool, q, params.train_q.learner, params.distill, clock).gate
    return Context(trainer, params, pool, q, gate, clock)


def decided(context: Context, ensemble: Ensemble, objective: Objective) -> Ensemble:
    """`ensemble` with the rule that `objective` calls for, fitted to out-of-fold scores."""
    if objective.params.domain_known and context.q:
        ensemble = replace(
            ensemble if ensemble.gate else _gated(context, ensemble), domain_known=True
        )
    rule = objective.rule(len(ensemble.alpha))
    if ensemble.reweighted:
        rule = replace(rule, offsets=None)

    def score(member: Member) -> Floats:
        """A model of all examples has no held-out scores, so the best family's folds stand in."""
        if member.fit_scores is None:
            view, best = member.view, context.best
            member = best.views[view.domain] if isinstance(view, AsDomain) and best.views else best
        return member.held_out[objective.places]

    if objective.params.require:
        found = flagging(context.trainer, ensemble, objective, score, not context.q_is_given)
        return replace(ensemble, rule=replace(rule, flagging=found))
    if rule.offsets is None or (objective.params.costs and objective.params.kind == "balanced"):
        return replace(ensemble, rule=rule)
    logits, gate = ensemble.run(score, objective.domains)
    risk = objective.risk(Mixtures(context.params.boost.floor))
    stiffness = _STIFFNESS[objective.params.kind]
    offsets = fit_offsets(logits, gate, rule.offsets, risk, stiffness, rule.costs)
    return replace(ensemble, rule=replace(rule, offsets=offsets))


def _gated(context: Context, ensemble: Ensemble) -> Ensemble:
    """Under Q, with each member that can be asked as a domain asked as each under its gate."""
    count, pruned = context.trainer.domain_count, ensemble.pruned()
    members = tuple(view for member in pruned.members for view in member.views or (member,))
    columns = [
        weight * (np.eye(count) if member.views else np.ones((count, 1)))
        for member, weight in zip(pruned.members, pruned.alpha[0], strict=True)
    ]
    return replace(pruned, members=members, alpha=np.hstack(columns), gate=context.q)
