"""What every method is fitted from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self, TypeAlias

from adame.core.boosting import Round
from adame.learners.base import Learner
from adame.methods import gating
from adame.methods.ensemble import Ensemble, Gate
from adame.methods.members import Member, Replicate
from adame.methods.params import BaselineParams, BoostParams, DistillParams, FinetuneParams
from adame.methods.pool import generalists, merit, train_pool


@dataclass(frozen=True, eq=False)
class Context:
    replicate: Replicate
    pool: Sequence[Member]
    q: Gate | None
    """None, like `gate`, when there is one domain."""
    gate: Gate | None
    finetune: FinetuneParams
    distill: DistillParams
    boost: BoostParams
    baselines: BaselineParams
    on_round: Callable[[Round, Ensemble], None] | None = None
    """Sees each round of `adame`, with the ensemble as it then stands."""
    fitted: dict["Method", Ensemble] = field(default_factory=dict)

    @classmethod
    def train(
        cls,
        replicate: Replicate,
        finetune: FinetuneParams,
        q_learner: Learner,
        distill: DistillParams,
        boost: BoostParams,
        baselines: BaselineParams,
    ) -> Self:
        """What the stages `finetune`, `train-q` and `distill` do, in one call with no project."""
        pool = train_pool(replicate, finetune)
        q = gating.train_q(replicate, q_learner)
        gate = q and gating.distill(replicate, pool, q, q_learner, distill).gate
        return cls(replicate, pool, q, gate, finetune, distill, boost, baselines)

    def fit(self, method: "Method") -> Ensemble:
        """Fit a method once, however many others build on it."""
        if method not in self.fitted:
            self.fitted[method] = method(self)
        return self.fitted[method]

    @cached_property
    def best(self) -> Member:
        """The all-domain member of the family that single-model baselines use."""
        return min(generalists(self.pool), key=lambda m: merit(self.replicate, m.held_out))

    @property
    def best_learner(self) -> Learner:
        return self.finetune.families[self.best.name]


Method: TypeAlias = Callable[[Context], Ensemble]
