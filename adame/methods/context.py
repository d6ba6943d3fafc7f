"""The one fit: the pool, then Q, then the gate, and on those any method."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, TypeAlias

from adame.learners.base import Learner
from adame.methods import gating
from adame.methods.clock import Clock
from adame.methods.deciding import decided
from adame.methods.ensemble import Ensemble, Gate
from adame.methods.members import Member, Trainer
from adame.methods.params import FitParams
from adame.methods.pool import as_told, family_learner, generalists, merit, train_pool, with_parts
from adame.methods.trunks import has_trunk_rows, without_trunks

if TYPE_CHECKING:
    from adame.core.boosting import Round


@dataclass(eq=False)
class Context:
    """What every method is fitted from. Each part is trained when it is first asked for.

    A stage of the pipeline assigns the parts that earlier stages stored, and asks for its own.
    """

    trainer: Trainer
    params: FitParams
    on_round: Callable[["Round", Ensemble], None] | None = None
    """Sees each round of `adame`, with the ensemble as it then stands."""
    clock: Clock = field(default_factory=Clock)
    warn: Callable[[str], None] = warnings.warn
    fitted: dict["Method", Ensemble] = field(default_factory=dict)

    def __post_init__(self) -> None:
        finetune = self.params.finetune
        if not has_trunk_rows(self.trainer.partition) and without_trunks(finetune).families:
            finetune = without_trunks(finetune)
        self.params = replace(self.params, finetune=with_parts(finetune, self.trainer.inputs))

    @cached_property
    def pool(self) -> Sequence[Member]:
        return train_pool(self.trainer, self.params.finetune, self.clock)

    @cached_property
    def q(self) -> Gate | None:
        """None, like `distilled` and `gate`, when there is one domain."""
        if self.trainer.domain_count == 1:
            return None
        train = partial(gating.train_q, learner=self.params.train_q.learner)
        return self.clock.insist("q", "Q", self.trainer, train)

    @cached_property
    def distilled(self) -> gating.Distilled | None:
        if self.q is None:
            return None
        learner, params = self.params.train_q.learner, self.params.distill
        train = partial(gating.distill, pool=self.pool, q=self.q, learner=learner, params=params)
        trained = self.clock.attempt("gate", "the gate", self.trainer, train)
        return trained or train(self.trainer, params=replace(params, train=False))

    @cached_property
    def gate(self) -> Gate | None:
        return self.distilled.gate if self.distilled else None

    def fit(self, method: "Method") -> Ensemble:
        """Fit a method once, however many others build on it."""
        if method not in self.fitted:
            found = method(self)
            is_ensemble = isinstance(found, Ensemble)  # the registry says what else is wrong
            self.fitted[method] = decided(self, found, self.trainer.aim) if is_ensemble else found
        return self.fitted[method]

    @cached_property
    def best(self) -> Member:
        """The all-domain member of the family that single-model baselines use."""
        return min(
            generalists(self.pool), key=lambda m: merit(self.trainer, as_told(self.trainer, m))
        )

    @property
    def best_learner(self) -> Learner:
        return family_learner(self.trainer, self.params.finetune, self.pool, self.best.name)


Method: TypeAlias = Callable[[Context], Ensemble]
