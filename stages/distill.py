"""`adame distill`: the gate, by Eq. 5."""

from .running import ReplicateOption, Stage, run_stage
from .terminal import note


def distill(replicate: ReplicateOption = None) -> None:
    """Distil the gate from Q, trading closeness to Q against the task loss."""
    run_stage("distill", _work, replicate)


def _work(stage: Stage) -> None:
    from adame.experiment.training_log import log_by_domain
    from adame.methods import gating
    from adame.methods.saving import save_gate, save_members

    from .training import training

    params, q = stage.params, stage.outputs.q
    if q is None:
        save_members([], stage.folder)
        save_gate(None, stage.folder)
        return
    with training(stage) as replicate:
        pool, learner = stage.outputs.pool, params.train_q.learner
        distilled = gating.distill(replicate, pool, q, learner, params.distill)
    kept = "Q" if distilled.gate is q else "the gate"
    save_members([] if distilled.gate is q else [distilled.gate.member], stage.folder)
    save_gate(distilled.gate, stage.folder)
    stage.attach(stage.folder / "gate.json")

    stage.run.tags["adame.kept"] = kept
    for name, losses in {"q": distilled.q_losses, "gate": distilled.gate_losses}.items():
        stage.run.log({f"{name}/worst_task_loss": losses.max()})
        log_by_domain(stage.run, f"{name}/task_loss", replicate.partition.domain_names, losses)
    note(
        f"Worst task loss: {distilled.q_losses.max():.4f} with Q, "
        f"{distilled.gate_losses.max():.4f} with the gate. Kept {kept}."
    )
