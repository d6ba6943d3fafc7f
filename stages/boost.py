"""`adame boost`: the weights of AdaME, and every other method on the same pool."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from adame.core.boosting import Round
from adame.core.mixtures import Mixtures
from adame.data.splits.partition import Partition
from adame.data.splits.splitting import UNSEEN
from adame.evaluation.curve import learning_curve
from adame.evaluation.judging import judged
from adame.evaluation.recommendation import MAJORITY
from adame.evaluation.summary import adame_row, bound_of
from adame.experiment.project.outputs import ROWS_FILE
from adame.experiment.project.records import Run
from adame.experiment.tracking.training_log import log_by_domain, member_key
from adame.methods.baselines.single import beside_majority
from adame.methods.context import Context, Method, prepare_context
from adame.methods.ensemble import Ensemble
from adame.methods.registry import FOR_CLASSES
from adame.methods.saving import members_of, save_ensembles, save_members, save_scored
from adame.methods.variants import Variant, owned, variants_of
from adame.methods.weighting import mixtures
from adame.provenance.storage import write_json

from .running.stage import Stage, stage_command
from .running.terminal import detail, note, warn
from .running.training import training

DELTA = 0.05
"""For the bound of each round. `evaluate.delta` is not used, so changing it reruns no boosting."""


@stage_command
def boost(stage: Stage) -> None:
    """Weigh the pool for the worst mixture of domains, and fit the other methods."""
    params, outputs = stage.params, stage.outputs
    with training(stage) as (trainer, fit_params, clock):
        names = outputs.partition.domain_names
        log = RoundLog(stage.run, outputs.partition, mixtures(params.boost, names), detail)
        pool, q, gate = tuple(outputs.pool), outputs.q, outputs.gate
        context = Context(trainer, fit_params, pool, q, gate, clock, warn, log.add)
        regression, entries = outputs.partition.task.is_regression, params.entries
        if regression and (unfit := [e.name for e in entries if e.method.startswith(FOR_CLASSES)]):
            note(f"A regression leaves out the methods that need classes: {', '.join(unfit)}.")
        listed = variants_of(entries, names, regression)
        tuning = outputs.tuning if params.is_tuned else [{}] * (1 + len(outputs.left_out))
        variants, *without_domains = (_as_tuned(listed, tuned) for tuned in tuning)
        adame = adame_row({name: variant.entry.method for name, variant in variants.items()})
        ensembles = _fit_rows(context, variants, judged, adame)
        curve = learning_curve(context, ensembles[adame or [*ensembles][-1]])
        described = {
            name: _described(variant, context, tuning[0].get(name))
            for name, variant in variants.items()
        }
        for number, partition in enumerate(outputs.left_out):
            scaled = replace(partition, by_median=trainer.partition.by_median)
            without = replace(trainer, partition=scaled, prefix=f"{UNSEEN}-{number}/")
            left_out = replace(prepare_context(without, params.fit), warn=note)
            save_scored(
                _fit_rows(left_out, without_domains[number], _unjudged),
                stage.folder / UNSEEN / str(number),
            )

    earlier = {member.stored_name for member in outputs.earlier_members}
    save_members([m for m in members_of(ensembles) if m.stored_name not in earlier], stage.folder)
    save_ensembles(ensembles, stage.folder)
    stage.attach(stage.folder / "ensembles.json")
    write_json(stage.folder / ROWS_FILE, {"rows": described})
    stage.attach(stage.folder / ROWS_FILE)
    if curve:
        write_json(stage.folder / "curve.json", asdict(curve))
    if log.rounds:
        stage.attach(log.save(stage.folder))


def _as_tuned(variants: Mapping[str, Variant], tuned: Mapping[str, Any]) -> dict[str, Variant]:
    chosen = {name: row["trials"][row["chosen"]]["params"] for name, row in tuned.items()}
    return {name: variant.with_params(chosen.get(name, {})) for name, variant in variants.items()}


def _fit_rows(
    context: Context,
    variants: Mapping[str, Variant],
    fit: Callable[[Context, Mapping[str, Method]], dict[str, Ensemble]],
    watched: str | None = None,
) -> dict[str, Ensemble]:
    """Rows with no params share `context`. Its `on_round` sees only the row `watched`."""
    apart = {n: v for n, v in variants.items() if v.entry.params and n != MAJORITY}
    plain = {name: variant.method for name, variant in variants.items() if name not in apart}
    shared = replace(context, on_round=None) if watched in apart else context
    ensembles = beside_majority(shared, plain)
    ensembles |= fit(shared, {name: method for name, method in plain.items() if name != MAJORITY})
    for name, variant in apart.items():
        varied, method = variant.prepared(context)
        varied = replace(varied, on_round=context.on_round) if name == watched else varied
        ensembles[name] = owned(fit(varied, {name: method})[name], name, context)
    return {name: ensembles[name] for name in (MAJORITY, *variants)}


def _unjudged(context: Context, methods: Mapping[str, Method]) -> dict[str, Ensemble]:
    return {name: context.fit(method) for name, method in methods.items()}


def _described(variant: Variant, context: Context, tuned: Any) -> dict[str, Any]:
    params = dict(variant.scope(context).dotted(variant.entry.params))
    trials = tuned["trials"] if tuned else []
    effort = {"trials": len(trials), "tuning_flops": sum(trial["flops"] for trial in trials)}
    return {"algorithm": variant.entry.algorithm, "params": params, **effort}


@dataclass
class RoundLog:
    run: Run
    partition: Partition
    mixtures: Mixtures
    say: Callable[[str], None]
    rounds: list[dict[str, Any]] = field(default_factory=list)

    def add(self, round_: Round, ensemble: Ensemble) -> None:
        names, step = self.partition.domain_names, round_.index
        worst = names[round_.worst_domain]
        bound = bound_of(ensemble, self.partition, self.mixtures, DELTA)
        self.rounds.append(
            {
                "index": step,
                "objective": round_.objective,
                "losses": round_.losses.tolist(),
                "mixture": round_.mixture.tolist(),
                "worst_domain": worst,
                "candidates": [
                    {"name": name, "penalty": penalty, "objective": objective}
                    for name, penalty, objective in round_.candidates
                ],
                "decision": round_.decision,
                "bound": bound and bound.worst.total,
            }
        )
        figures = {"objective": round_.objective, "members": len(ensemble.active)}
        self.run.log(figures | ({"bound": bound.worst.total} if bound else {}), step)
        log_by_domain(self.run, "loss", names, round_.losses, step)
        log_by_domain(self.run, "lambda", names, round_.mixture, step)
        for name, _, objective in round_.candidates:
            self.run.log({f"objective_with/{member_key(name)}": objective}, step)
        self.run.tags[f"round.{step}"] = f"worst domain: {worst}; {round_.decision}"
        self.say(f"Round {step}: F = {round_.objective:.4f}, worst {worst}; {round_.decision}")

    def save(self, folder: Path) -> Path:
        path = folder / "rounds.json"
        write_json(path, {"domains": self.partition.domain_names, "rounds": self.rounds})
        return path
