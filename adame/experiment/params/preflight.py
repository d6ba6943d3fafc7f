"""Checks of params against the data, so that a slip in a late section costs no training."""

from collections.abc import Sequence

import numpy as np

from adame.data.inputs import Inputs, part_of
from adame.data.positive import named_class
from adame.data.schema import Kind
from adame.errors import InputError
from adame.experiment.params.sections import Params
from adame.learners.registry import AnyLearner
from adame.methods.objective import check_objective
from adame.methods.registry import resolve
from adame.methods.weighting import mixtures

RECIPE_FOR: dict[Kind, str] = {"image": "images", "text": "text", "table": "tabular"}
_NOUNS: dict[Kind, str] = {"image": "images", "text": "texts", "table": "feature columns"}


def check_kind(params: Params, inputs: Inputs) -> None:
    kind = inputs.kind
    for key, learner in _learners(params).items():
        if not any(part_of(inputs, read).kind == read for read in learner.reads):
            raise InputError(
                f"{key}.kind is {learner.kind}, which cannot read {_NOUNS[kind]}. Choose another "
                f"kind, or start from: adame init DIR --recipe {RECIPE_FOR[kind]} --data PATH"
            )


def check_names(params: Params, names: Sequence[str], class_names: Sequence[str]) -> None:
    """Of the params that name domains or classes."""
    resolve(params.methods, names)
    mixtures(params.boost, names).worst(np.zeros(len(names)))
    check_objective(params.objective_params, class_names, params.boost.bounds is not None)
    if params.data.positive is not None:
        named_class(class_names, params.data.positive)


def check_backbones(params: Params) -> None:
    """Find each pretrained model that the params name. It may download weights."""
    for key, learner in _learners(params).items():
        try:
            getattr(learner, "check", lambda: None)()
        except InputError as error:
            raise InputError(f"{key}: {error}") from None


def _learners(params: Params) -> dict[str, AnyLearner]:
    families = {
        f"finetune.families.{name}": learner for name, learner in params.finetune.families.items()
    }
    return {**families, "train_q.learner": params.train_q.learner}
