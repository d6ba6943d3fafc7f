"""What knowing each row's domain would buy, judged on held-out training rows."""

from dataclasses import replace

from adame.evaluation.summary import held_out_figures
from adame.methods.boosting.boosted import adame
from adame.methods.context import Context


def worth_of_domain(context: Context) -> list[float] | None:
    """AdaME's worst figure as it is, and with the same pool weighed for a given domain."""
    trainer, params, own = context.trainer, context.params, context.fit(adame)
    if trainer.aim_params.domain_known or not context.q:
        return None
    untrained = replace(params.boost.weak_learner, calls=0)
    boost = replace(params.boost, rounds=1, weak_learner=untrained)
    told = replace(trainer, aim_params=replace(trainer.aim_params, domain_known=True))
    other = Context(told, replace(params, boost=boost), warn=lambda repeated: None)
    other.pool, other.q, other.gate = own.members, context.q, context.gate
    fits = (own, other.fit(adame))
    figures = (held_out_figures(one, trainer.partition, trainer.aim_params) for one in fits)
    return [one.metrics[one.measure].worst.mean for one in figures if one] or None
