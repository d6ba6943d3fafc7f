"""The code, libraries and pretrained weights that decide each stage's result."""

from adame.data.inputs import Kind
from adame.experiment.params.sections import Params
from adame.experiment.project.pipeline import STAGES
from adame.jobs.origin import learner_targets, learner_weights
from adame.learners.registry import AnyLearner
from adame.methods.registry import target
from adame.provenance.imports import Code, follow


def stage_code(params: Params, stage: str) -> Code:
    """What the stage imports, with the source, learners and methods that it uses."""
    return follow([f"adame_stages.{stage}", *_named(params, stage)])


def outside_code(params: Params) -> dict[str, bytes]:
    """That of all stages, so that any stage's `source.zip` can make the whole table again."""
    named = (one for stage in STAGES for one in _named(params, stage))
    return follow(one for one in named if not one.startswith("adame.")).outside


def stage_weights(params: Params, stage: str, kind: Kind | None = None) -> dict[str, str | None]:
    found = (learner_weights(learner, kind) for learner in _learners(params, stage))
    return {name: revision for weights in found for name, revision in weights.items()}


def _named(params: Params, stage: str) -> list[str]:
    own = {"download": [params.data.code], "boost": [target(name) for name in params.methods]}
    learners = (one for learner in _learners(params, stage) for one in learner_targets(learner))
    return [*own.get(stage, ()), *learners]


def _learners(params: Params, stage: str) -> list[AnyLearner]:
    if stage in ("train_q", "distill"):
        return [params.train_q.learner]
    if stage == "boost" and params.split.leave_out == "each":
        return [*params.finetune.families.values(), params.train_q.learner]
    return list(params.finetune.families.values()) if stage in ("finetune", "boost") else []
