"""`adame finetune`: the pool of members."""

from .running import ReplicateOption, Stage, run_stage


def finetune(replicate: ReplicateOption = None) -> None:
    """Train each family on all domains, then adapt an expert to each domain.

    Finished models are kept and unfinished ones resume, so it is safe to interrupt.
    """
    run_stage("finetune", _work, replicate)


def _work(stage: Stage) -> None:
    from adame.experiment.preflight import check_backbones
    from adame.experiment.training_log import log_member
    from adame.methods.pool import train_pool
    from adame.methods.saving import save_members

    from .training import training

    with training(stage) as replicate:
        check_backbones(stage.params)
        pool = train_pool(replicate, stage.params.finetune)
    save_members(pool, stage.folder)
    stage.attach(stage.folder / "members.json")
    for member in pool:
        log_member(stage.run, replicate, member)
