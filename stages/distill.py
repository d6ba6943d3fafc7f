"""`adame distill`: the gate, by Eq. 5."""

from adame.experiment.tracking.training_log import log_by_domain
from adame.methods import gating
from adame.methods.saving import save_gate, save_members

from .running.stage import Stage, stage_command
from .running.terminal import detail
from .running.training import training


@stage_command
def distill(stage: Stage) -> None:
    """Distil the gate from Q, trading closeness to Q against the task loss."""
    with training(stage) as (trainer, params, clock):
        pool, q, learner = stage.outputs.pool, stage.outputs.q, params.train_q.learner
        distilled = gating.distill(trainer, pool, q, learner, params.distill, clock) if q else None
    if distilled is None:
        save_members([], stage.folder)
        save_gate(None, stage.folder)
        return
    kept = "Q" if distilled.gate is q else "the gate"
    save_members([] if distilled.gate is q else [distilled.gate.member], stage.folder)
    save_gate(distilled.gate, stage.folder)
    stage.attach(stage.folder / "gate.json")

    stage.run.tags["adame.kept"] = kept
    for name, losses in {"q": distilled.q_losses, "gate": distilled.gate_losses}.items():
        stage.run.log({f"{name}/worst_task_loss": losses.max()})
        log_by_domain(stage.run, f"{name}/task_loss", stage.outputs.partition.domain_names, losses)
    detail(
        f"Worst task loss: {distilled.q_losses.max():.4f} with Q, "
        f"{distilled.gate_losses.max():.4f} with the gate. Kept {kept}."
    )
