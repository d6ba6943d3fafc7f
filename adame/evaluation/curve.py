"""Is the worst domain short of data, or just hard? Its learning curve, on training data only.

One expert that is no network is trained again on a quarter, a half and all of the domain's groups.
If its error falls as a power of their number, each doubling gains a fixed share of what the last
one did. The forecast averages what the last doubling and the last two then imply. Its range is the
paired 95% interval, widened by the range of that share in `_DECAY`.
"""

from dataclasses import replace

import numpy as np

from adame.core.arrays import Floats
from adame.core.intervals import Interval
from adame.data.splits.partition import TRAIN, UNUSED
from adame.data.splits.strata import codes
from adame.errors import AdameError
from adame.evaluation.figures import Curve, Verdict
from adame.evaluation.judging import narrowed
from adame.evaluation.predictions import held_out_predictions, judged_answers
from adame.methods.context import Context
from adame.methods.ensemble import Ensemble
from adame.methods.members import Member
from adame.methods.pool import adapted_plan, each_domain, fit_losses, generalist_plan, generalists
from adame.methods.trainer import Trainer

_SHARES = (0.25, 0.5, 1.0)
_FEWEST_GROUPS, _OTHER_ROWS = 20, 20_000
_DECAY = (0.5, 0.7, 1.0)
"""What a doubling buys, as a share of what the last one did: at least, likely and at most."""
_WORTHWHILE = 0.1  # of the domain's figure


def learning_curve(context: Context, ensemble: Ensemble) -> Curve | None:
    """For the domain where `ensemble` does worst. None if there is too little to draw one from."""
    trainer, families = context.trainer, context.params.finetune.families
    partition, objective = trainer.partition, trainer.objective
    cheap = [
        member.name
        for member in generalists(context.pool)
        if not hasattr(families[member.name], "adapt")
    ]
    wanted = cheap and context.params.boost.learning_curve and not objective.params.require
    if not (wanted and (answers := judged_answers(ensemble, partition))):
        return None
    errors = replace(objective, rows=partition.judged_rows).errors(answers.predicted)
    domain = int(errors.argmax())
    in_domain = partition.domains == domain
    groups = np.arange(len(in_domain)) if partition.groups is None else codes(partition.groups)
    if len(present := np.unique(groups[in_domain])) < _FEWEST_GROUPS or not errors[domain]:
        return None
    experts = (each_domain(trainer, context.pool, family)[domain] for family in cheap)
    expert = min(experts, key=lambda member: fit_losses(trainer, member.held_out)[domain])

    random = np.random.default_rng(trainer.seed("(curve)"))
    turns = random.random(groups.max() + 1)  # a group is kept whole, once the share passes its turn
    turns[present] = (random.permutation(len(present)) + 0.5) / len(present)
    others = _OTHER_ROWS / max(len(partition.train_rows) - in_domain.sum(), 1)
    fits, sizes = {}, []
    for share in _SHARES:
        kept = (partition.splits == TRAIN) & (turns[groups] < np.where(in_domain, share, others))
        thin = narrowed(partition, partition.fit_rows, splits=np.where(kept, TRAIN, UNUSED))
        thinned = replace(trainer, partition=thin, prefix=f"curve-{share}/")
        try:
            member = _again(context, thinned, expert)
        except AdameError as error:  # a user's learner may need more data, and no model needs this
            context.warn(f"There is no learning curve. With {share:.0%} of a domain: {error}")
            return None
        rule = objective.rule(trainer.domain_count)
        rule = replace(rule, offsets=None if rule.offsets is None else rule.offsets[[domain]])
        fits[str(share)] = replace(Ensemble.of(member), rule=rule)
        sizes.append(int((kept & in_domain).sum()))

    every_fold = narrowed(partition, partition.fit_rows, too_late=None)  # the last may lack it
    held_out = held_out_predictions(fits, every_fold, objective.params)
    assert held_out is not None
    outcomes = (held_out.outcomes(n, partition.class_names, partition.domain_names) for n in fits)
    estimates = [outcome.estimate(held_out.measure) for outcome in outcomes]
    points = [
        Interval(*np.nan_to_num(estimate.intervals()[domain]).tolist()) for estimate in estimates
    ]
    gain = _next_gain(*(estimate.resampled()[:, domain] for estimate in estimates))
    verdict: Verdict = "short of data" if gain.low > 0 else "cannot tell"
    verdict = "just hard" if gain.high < _WORTHWHILE * points[-1].mean else verdict
    name, family = partition.domain_names[domain], str(expert.family)
    return Curve(name, family, held_out.measure, sizes, points, gain, verdict)


def _again(context: Context, trainer: Trainer, expert: Member) -> Member:
    """`expert`, trained as the pool's was, on the examples of `trainer`."""
    params, family = context.params.finetune, str(expert.family)
    [parent] = trainer.train([generalist_plan(trainer, family, params)])
    if expert.domain is None or parent.views:
        return parent if expert.domain is None else parent.views[expert.domain]
    plan = adapted_plan(trainer, params.families[family], parent, expert.domain, params.focus)
    return trainer.train([plan])[0]


def _next_gain(quarter: Floats, half: Floats, whole: Floats) -> Interval:
    """From paired draws. The last doubling says most, and the two together are less noisy."""
    least, likely, most = _DECAY
    last = Interval.of((half - whole + (quarter - whole) * likely / (1 + likely)) / 2)
    high = last.high - min(last.mean, 0)  # more examples do no harm, so a loss is as much bad luck
    ends = np.clip([last.mean * likely, last.low * least, high * most], 0, whole[0])
    return Interval(*ends.tolist())
