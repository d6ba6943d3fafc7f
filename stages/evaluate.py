"""`adame evaluate`: the one stage that reads the labels of evaluated rows."""

from dataclasses import replace

from adame.evaluation import predictions as said
from adame.evaluation import summary
from adame.evaluation.figures import Curve
from adame.evaluation.importance import with_importance
from adame.evaluation.summary import official
from adame.experiment.params.validation import load_typed
from adame.experiment.tracking import evaluation_log
from adame.methods.weighting import mixtures
from adame.model.anonymous import anonymous

from .running.stage import Stage, stage_command


@stage_command
def evaluate(stage: Stage) -> None:
    """Measure every method: each measure by domain, the certificate, and Theorem 1.

    Example: adame evaluate --replicate 0
    """
    params, outputs, objective = stage.params, stage.outputs, stage.params.objective_params
    ensembles, examples, partition = outputs.ensembles, outputs.examples, outputs.partition
    predictions = said.joined(
        [said.predict(fitted, examples, part, objective) for fitted, part in outputs.fits]
    )
    allowed = mixtures(params.boost, partition.domain_names)
    delta, described = params.evaluate.delta, anonymous(outputs.described)  # it goes into git
    tuned_on = "val" if params.is_tuned and params.tune.by == "val" else None
    evaluation = summary.evaluate(
        ensembles, predictions, examples, partition, allowed, delta, objective, described, tuned_on
    )
    as_trained = replace(examples, inputs=outputs.inputs)
    seed, cache = stage.replicate or 0, stage.project.cache / "importance"
    evaluation = with_importance(evaluation, ensembles, as_trained, partition, seed, cache=cache)
    path = outputs.folder("boost") / "curve.json"
    evaluation = replace(
        summary.with_rounds(evaluation, outputs.folder("boost") / "rounds.json"),
        official=official(params.data, stage.project.home, examples, predictions),
        curve=load_typed(Curve, path, "boost") if path.exists() else None,
    )
    said.save_predictions(predictions, stage.folder)
    if held_out := said.held_out_predictions(ensembles, partition, objective):
        said.save_predictions(held_out, stage.folder, said.HELD_OUT_FILE)
    summary.save_evaluation(evaluation, stage.folder)
    stage.attach(stage.folder / summary.FILE)
    stage.attach(stage.folder / said.FILE)  # `adame compare` pairs two runs by them

    stage.run.log(evaluation_log.overview_metrics(evaluation))
    stage.run.tags.update(evaluation_log.name_tags(evaluation))
    for method, measured in evaluation.methods.items():
        run = stage.child(method)
        run.params |= evaluation_log.row_params(method, measured.algorithm, measured.params)
        run.tags.update(evaluation_log.method_tags(evaluation, method))
        run.log(evaluation_log.method_metrics(evaluation, method))
