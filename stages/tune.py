"""`adame tune`: each method's params, chosen before any test row is scored."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

from adame.data.splits.splitting import UNSEEN
from adame.evaluation.display import title
from adame.evaluation.recommendation import MAJORITY
from adame.experiment.params.preflight import check_backbones
from adame.experiment.project.outputs import TUNING_FILE
from adame.experiment.project.records import Run
from adame.experiment.tracking.evaluation_log import HELD_OUT, row_params, worst_key
from adame.experiment.tracking.failures import redact
from adame.experiment.tracking.keys import CHOSEN_TAG, TRIAL_TAG, slug
from adame.methods.params import FitParams
from adame.methods.trainer import Trainer
from adame.methods.variants import Variant, variants_of
from adame.model.anonymous import anonymous
from adame.provenance.storage import write_json

from .running.stage import Stage, stage_command
from .running.terminal import detail, note, warn
from .running.training import training

_JUDGED_ON = {"held-out": HELD_OUT, "val": "val", "domain": "left_out"}
"""The first word of a trial's metrics, by `tune.by`."""


@stage_command
def tune(stage: Stage) -> None:
    """Give every method `tune.trials` trials, and choose its params. With 0 it does nothing.

    Finished models are kept, so it is safe to interrupt, and more trials train only what is new.
    """
    with training(stage) as (trainer, params, _):
        check_backbones(stage.params)
        whole = trainer.partition
        variants = variants_of(stage.params.entries, whole.domain_names, whole.task.is_regression)
        fits = [_tuned(stage, trainer, params, variants)]
        # Params that a domain helped to choose would flatter the fit that leaves it out.
        for number, partition in enumerate(stage.outputs.left_out):
            without = replace(trainer, partition=partition, prefix=f"{UNSEEN}-{number}/")
            fits.append(_tuned(stage, without, params, variants))
    write_json(stage.folder / TUNING_FILE, {"by": stage.params.tune.by, "fits": fits})
    stage.attach(stage.folder / TUNING_FILE)
    if untuned := [name for name in variants if name not in (*fits[0], MAJORITY)]:
        note(f"Not tuned, since they have no `search`: {', '.join(untuned)}.")


def _tuned(
    stage: Stage, trainer: Trainer, params: FitParams, variants: Mapping[str, Variant]
) -> dict[str, Any]:
    """For each row, its trials and the number of the chosen one."""
    from adame.evaluation import tuning  # which imports Optuna

    by, count, outputs = stage.params.tune.by, stage.params.tune.trials, stage.outputs
    examples = None if by == "held-out" else outputs.examples
    contexts = tuning.trial_contexts(
        trainer, params, stage.params.split, by, examples, outputs.partition
    )

    trials: dict[str, list[tuning.Trial]] = defaultdict(list)
    runs: dict[str, list[Run]] = defaultdict(list)
    for trial in tuning.run_trials(contexts, variants, count, examples):
        name = f"{trainer.prefix}{trial.row} trial {trial.number}"
        entry, run = variants[trial.row].with_params(trial.params).entry, stage.child(name)
        given = dict(variants[trial.row].scope(contexts[0]).dotted(entry.params))
        run.params |= row_params(trial.row, entry.algorithm, anonymous(given))
        run.tags |= {"adame.trial": str(trial.number), TRIAL_TAG: trial.row}
        figures = {"worst": trial.worst, "uniform": trial.uniform}
        run.log({f"{_JUDGED_ON[by]}/{k}_{trial.measure}": v for k, v in figures.items()})
        run.log({"training_flops": trial.flops})
        if trial.failure:
            run.tags["adame.error"] = redact(trial.failure)
            warn(f"{name} failed, and cannot be chosen. {trial.failure}")
        trials[trial.row].append(trial)
        runs[trial.row].append(run)

    tuned = {}
    for row, tried in trials.items():
        chosen = tuning.best(tried)
        runs[row][chosen.number].tags[CHOSEN_TAG] = "true"
        key = worst_key(_JUDGED_ON[by], chosen.measure)
        stage.run.log({f"{slug(trainer.prefix + row)}/{key}": chosen.worst})
        figure = f"worst-domain {title(chosen.measure)} {chosen.worst:.4f}"
        detail(f"{trainer.prefix}{row}: trial {chosen.number} of {len(tried)}, {figure}")
        tuned[row] = {"chosen": chosen.number, "trials": [asdict(trial) for trial in tried]}
    return tuned
