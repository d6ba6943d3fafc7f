"""`adame finetune`: the pool of members."""

from adame.experiment.params.preflight import check_backbones
from adame.experiment.tracking.training_log import log_member
from adame.methods.pool import train_pool
from adame.methods.saving import save_members

from .running.stage import Stage, stage_command
from .running.terminal import note
from .running.training import training


@stage_command
def finetune(stage: Stage) -> None:
    """Train each family on all domains, then adapt an expert to each domain.

    Finished models are kept and unfinished ones resume, so it is safe to interrupt.
    """
    with training(stage) as (trainer, params, clock):
        check_backbones(stage.params)
        pool = train_pool(trainer, params.finetune, clock)
    for name in sorted({*stage.params.finetune.families} - {*params.finetune.families}):
        note(f"The trunk {name} is left out. To fine-tune it, set split.scheme to mixed.")
    save_members(pool, stage.folder, trainer.partition.by_median)
    stage.attach(stage.folder / "members.json")
    for member in pool:
        log_member(stage.run, trainer, member)
