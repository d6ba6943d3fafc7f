"""The metrics of training, under keys that MLflow accepts."""

from collections.abc import Sequence

from adame.core.arrays import Floats
from adame.experiment.project.records import Run
from adame.experiment.tracking.keys import slug
from adame.jobs.job import Result
from adame.methods.members import Member
from adame.methods.pool import fit_errors, fit_losses
from adame.methods.trainer import Trainer

_CURVE_POINTS = 50


def member_key(name: str) -> str:
    """`cnn/São Paulo` as `cnn/Sao_Paulo.<hash>`."""
    family, slash, domain = name.partition("/")
    return slug(family) + (f"/{slug(domain)}" if slash else "")


def log_job(run: Run, name: str, result: Result) -> None:
    """The curves of one model, and the choices that its machine made."""
    member, marker, fold = name.rpartition(", fold ")
    key = f"{member_key(member)}/fold{slug(fold)}" if marker else member_key(name)
    losses = result.trained.losses
    stride = -(-len(losses) // _CURVE_POINTS) or 1
    for step, loss in losses[::-stride][::-1]:  # the last point stays
        run.log({f"train_loss/{key}": loss}, step)
    for figure, points in result.trained.curves.items():
        for epoch, measured in points:
            run.log({f"held_out_curve/{figure}/{key}": measured}, epoch)
    for note, value in result.trained.notes.items():
        tag = "hardware.gpu" if note == "gpu" else f"training.{slug(note)}"
        seen = run.tags[tag].split("; ") if run.tags.get(tag, "none") != "none" else []
        run.tags[tag] = "; ".join(dict.fromkeys([*seen, value]))


def log_jobs(run: Run, results: Sequence[Result]) -> None:
    fresh = [result.trained for result in results if not result.reused]
    run.log(
        {
            "models/trained": len(fresh),
            "models/reused": len(results) - len(fresh),
            "models/seconds": sum(trained.seconds for trained in fresh),
        }
    )


def log_member(run: Run, trainer: Trainer, member: Member) -> None:
    key, errors = member_key(member.name), fit_errors(trainer, member.held_out)
    run.log(
        {
            f"held_out_worst_error/{key}": errors.max(),
            f"held_out_worst_loss/{key}": fit_losses(trainer, member.held_out).max(),
        }
    )
    log_by_domain(run, f"held_out_error/{key}/on", trainer.partition.domain_names, errors)


def log_by_domain(
    run: Run, prefix: str, names: Sequence[str], values: Floats, step: int = 0
) -> None:
    """One metric per domain. A name that had to be rewritten is kept in a tag."""
    run.log({f"{prefix}/{slug(n)}": value for n, value in zip(names, values, strict=True)}, step)
    run.tags.update({f"domain.{slug(name)}": name for name in names if slug(name) != name})
