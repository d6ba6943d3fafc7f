"""The weak learner of Figure 2: fresh candidates for the domain that is now worst."""

from dataclasses import dataclass, field
from functools import partial

from adame.methods.context import Context
from adame.methods.members import Member, Trainer
from adame.methods.pool import adapted_plan, fit_errors, parents, without_start
from adame.methods.trunks import without_trunks


@dataclass
class WeakLearner:
    """Trains candidates. They depend on neither β nor the round, so the job cache reuses them."""

    context: Context
    calls: int = 0
    trained: dict[str, Member] = field(default_factory=dict)

    def propose(self, domain: int, attempt: int) -> list[Member]:
        context, params = self.context, self.context.params.boost.weak_learner
        trainer = context.trainer
        cheap = without_trunks(context.params.finetune).families  # a candidate would be a new trunk
        offered = [member for member in parents(context.pool) if member.name in cheap]
        # With one domain there is nothing to adapt to.
        if self.calls >= params.calls or trainer.domain_count == 1 or not offered:
            return []
        self.calls += 1
        ranked = sorted(offered, key=lambda m: self._error(m, domain))
        parent = ranked[attempt % len(ranked)]
        learner = context.params.finetune.families[parent.name]

        def train(own: Trainer) -> list[Member]:
            plan = partial(adapted_plan, own, learner, parent, domain)
            efforts = dict.fromkeys(params.efforts)
            plans = [plan(params.focus, effort, f" #{attempt}x{effort:g}") for effort in efforts]
            if params.fresh:
                # A model that can memorise its rows ignores their weights, and keeps its start.
                plans.append(without_start(plan(1.0, 1.0, f" #{attempt} fresh")))
            return own.train(plans)

        candidates = context.clock.attempt("candidates", f"call {self.calls}", trainer, train) or []
        self.trained.update((member.name, member) for member in candidates)
        return candidates

    def _error(self, parent: Member, domain: int) -> float:
        """The least held-out error on `domain` of any member of the parent's family."""
        family = [member for member in self.context.pool if member.family == parent.family]
        return min(float(fit_errors(self.context.trainer, m.held_out)[domain]) for m in family)
