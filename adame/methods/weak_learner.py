"""The weak learner of Figure 2: fresh candidates for the domain that is now worst."""

from dataclasses import dataclass, field

from adame.methods.context import Context
from adame.methods.members import Member
from adame.methods.pool import adapted_draft, fit_errors, generalists


@dataclass
class WeakLearner:
    """Trains candidates. They depend on neither β nor the round, so the job cache reuses them."""

    context: Context
    calls: int = 0
    trained: dict[str, Member] = field(default_factory=dict)

    def propose(self, domain: int, attempt: int) -> list[Member]:
        context, params = self.context, self.context.boost.weak_learner
        replicate = context.replicate
        # With one domain there is nothing to adapt to.
        if self.calls >= params.calls or replicate.domain_count == 1:
            return []
        self.calls += 1
        parents = sorted(generalists(context.pool), key=lambda m: self._error(m, domain))
        parent = parents[attempt % len(parents)]
        learner = context.finetune.families[parent.name]
        drafts = [
            adapted_draft(
                replicate, learner, parent, domain, params.focus, effort, f" #{attempt}x{effort:g}"
            )
            for effort in dict.fromkeys(params.efforts)
        ]
        candidates = replicate.train(drafts)
        self.trained.update((member.name, member) for member in candidates)
        return candidates

    def _error(self, parent: Member, domain: int) -> float:
        """The least held-out error on `domain` of any member of the parent's family."""
        family = [member for member in self.context.pool if member.family == parent.family]
        return min(float(fit_errors(self.context.replicate, m.held_out)[domain]) for m in family)
