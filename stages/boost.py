"""`adame boost`: the weights of AdaME, and every other method on the same pool."""

from dataclasses import asdict, replace

from adame.data.splits.splitting import UNSEEN
from adame.evaluation.curve import learning_curve
from adame.evaluation.judging import judged
from adame.experiment.tracking.round_log import RoundLog
from adame.methods.baselines.majority import beside_majority
from adame.methods.context import Context, prepare_context
from adame.methods.registry import FOR_CLASSES, resolve
from adame.methods.saving import members_of, save_ensembles, save_members, save_scored
from adame.methods.weighting import mixtures
from adame.provenance.storage import write_json

from .running.stage import Stage, stage_command
from .running.terminal import detail, note, warn
from .running.training import training


@stage_command
def boost(stage: Stage) -> None:
    """Weigh the pool for the worst mixture of domains, and fit the other methods."""
    params, outputs = stage.params, stage.outputs
    with training(stage) as (trainer, fit_params, clock):
        names = outputs.partition.domain_names
        log = RoundLog(stage.run, outputs.partition, mixtures(params.boost, names), detail)
        pool, q, gate = tuple(outputs.pool), outputs.q, outputs.gate
        context = Context(trainer, fit_params, pool, q, gate, clock, warn, log.add)
        regression = not outputs.partition.class_names
        if regression and (unfit := [m for m in params.methods if m.startswith(FOR_CLASSES)]):
            note(f"A regression leaves out the methods that need classes: {', '.join(unfit)}.")
        methods = resolve(params.methods, names, regression)
        ensembles = beside_majority(context, methods)
        ensembles |= judged(context, {n: fit for n, fit in methods.items() if n != "majority"})
        curve = learning_curve(context, ensembles.get("adame") or [*ensembles.values()][-1])
        for number, partition in enumerate(outputs.left_out):
            scaled = replace(partition, by_median=trainer.partition.by_median)
            without = replace(trainer, partition=scaled, prefix=f"{UNSEEN}-{number}/")
            left_out = replace(prepare_context(without, params.fit), warn=note)
            fitted = beside_majority(left_out, methods)
            save_scored(fitted, stage.folder / UNSEEN / str(number))

    earlier = {member.name for member in outputs.earlier_members}
    save_members([m for m in members_of(ensembles) if m.name not in earlier], stage.folder)
    save_ensembles(ensembles, stage.folder)
    stage.attach(stage.folder / "ensembles.json")
    if curve:
        write_json(stage.folder / "curve.json", asdict(curve))
    if log.rounds:
        stage.attach(log.save(stage.folder))
