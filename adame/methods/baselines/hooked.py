"""Methods that train one network through the loop's hook: any loss, and JTT.

All of them take the same network, the same first weights and the same held-out rows.
"""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from adame.core.arrays import Floats
from adame.errors import InputError
from adame.jobs.origin import named_files
from adame.learners.base import BatchLoss, Learner, Task, Values
from adame.learners.neural.networks import Attention, Cnn, NetworkLearner
from adame.learners.neural.table_learner import TableNetwork
from adame.learners.objectives import held_out, row_weights
from adame.methods.baselines.single import one_model
from adame.methods.context import Context
from adame.methods.ensemble import Ensemble
from adame.methods.members import BUILT_IN_NETWORK, Member
from adame.methods.pool import family_learner, generalists, merit, scores_in_use
from adame.provenance import plugins

BUILT_IN: dict[str, Any] = {"table": TableNetwork(), "image": Cnn(), "text": Attention()}
_ERM = "adame.methods.baselines.losses:erm"


def networks_among(families: Mapping[str, Any], kind: str) -> dict[str, Learner]:
    """Those that `network_of` may choose. A row's params reach these and no other learner."""
    found = {name: net for name, net in families.items() if isinstance(net, NetworkLearner)}
    if any(kind in families[name].reads for name in found):
        return {**found}
    return {**found, BUILT_IN_NETWORK: BUILT_IN[kind]}


def network_of(context: Context) -> tuple[str, Learner]:
    """The name and learner of the best family that is a network, or else of a built-in network."""
    trainer, finetune = context.trainer, context.params.finetune
    networks = {
        name: family_learner(trainer, finetune, context.pool, name)
        for name, learner in finetune.families.items()
        if isinstance(learner, NetworkLearner)
        and (trainer.inputs.kind in learner.reads or name == context.best.name)
    } or {BUILT_IN_NETWORK: BUILT_IN[trainer.inputs.kind]}
    merits = {
        member.name: merit(trainer, scores_in_use(trainer, member))
        for member in generalists(context.pool)
        if member.name in networks
    }
    name = min(merits, key=merits.__getitem__, default=next(iter(networks)))
    return name, networks[name]


@dataclass(frozen=True)
class LossMethod:
    """The method that minimises the function `code`, from a `Batch` to its loss.

    Its params are the function's keyword arguments, and then `checkpoint` and `holdout`.
    """

    name: str
    code: str

    learner, networks = staticmethod(network_of), staticmethod(networks_among)
    trains_afresh = True

    def __post_init__(self) -> None:
        for argument in self._arguments:
            if argument.default is argument.empty or argument.name in ("checkpoint", "holdout"):
                raise InputError(
                    f"{self.code} has the argument {argument.name}. Give each argument after "
                    "batch a default, and call none of them checkpoint or holdout."
                )

    @property
    def search(self) -> dict[str, Any]:
        return dict(self._attribute("search", {}))

    @property
    def __signature__(self) -> inspect.Signature:
        context, checkpoint, holdout, _ = inspect.signature(self.__call__).parameters.values()
        checkpoint = checkpoint.replace(default=self._attribute("checkpoint", "best"))
        arguments = [argument.replace(kind=holdout.kind) for argument in self._arguments]
        return inspect.Signature([context, *arguments, checkpoint, holdout])

    def __call__(
        self, context: Context, *, checkpoint: str = "", holdout: bool = True, **params: Any
    ) -> Ensemble:
        usual = {argument.name: argument.default for argument in self._arguments}
        # So that naming a default trains nothing again, unless it is a file that has changed.
        params = {
            key: new
            for key, new in params.items()
            if key not in usual or new != usual[key] or named_files(new)
        }
        balanced = bool(self._attribute("balanced", False))
        checkpoint = checkpoint or self._attribute("checkpoint", "best")
        task = _task(context, checkpoint, holdout, balanced, code=self.code, params=params)
        if balanced and context.trainer.objective_params.kind == "balanced":
            shares = context.trainer.groups_of(task.rows).shares  # classes count alike in a domain
            task = replace(task, weights=shares / shares.mean())
        return replace(Ensemble.of(_train(context, self.name, task)), reweighted=balanced)

    @property
    def _arguments(self) -> list[inspect.Parameter]:
        _, *arguments = inspect.signature(plugins.load(self.code)).parameters.values()
        return [found for found in arguments if found.kind is not found.VAR_KEYWORD]

    def _attribute(self, name: str, default: Any) -> Any:
        return getattr(plugins.load(self.code), name, default)


def jtt(
    context: Context,
    weight: float = 5.0,
    first_effort: float = 0.05,
    checkpoint: str = "best",
    holdout: bool = True,
) -> Ensemble:
    """Just Train Twice (Liu et al. 2021). The groups only choose the second network's checkpoint.

    A first network trains for the share `first_effort` of the usual steps. The second draws the
    training rows that the first gets wrong `weight` times as often as the others.
    """
    if not (weight > 0 and first_effort > 0):
        raise InputError("jtt's weight and first_effort must be above 0.")
    brief = replace(_task(context, "last", holdout), effort=first_effort)
    first = _train(context, "jtt's first network", brief)
    task = _task(context, checkpoint, holdout, reweighted=True)
    assert isinstance(task.objective, BatchLoss)
    wrong = context.trainer.score(first, task.rows).argmax(axis=1) != task.objective.labels
    weights = row_weights(task) * np.where(wrong & (task.objective.held == 0), weight, 1.0)
    # Uneven weights shorten an epoch, and the second network is to take the usual steps.
    effort = _unevenness(weights) / _unevenness(row_weights(task))
    second = _train(context, "jtt", replace(task, weights=weights / weights.mean(), effort=effort))
    return replace(Ensemble.of(second, first), reweighted=True)


vars(jtt).update(
    search={"weight": {"low": 2, "high": 100, "log": True}, "first_effort": [0.02, 0.05, 0.2]},
    learner=network_of,
    networks=networks_among,
    trains_afresh=True,
)


def _unevenness(weights: Floats) -> float:
    return float(np.mean(weights**2) / weights.mean() ** 2)


def _train(context: Context, name: str, task: Task) -> Member:
    family, learner = network_of(context)
    plan = replace(one_model(context, name, learner, task), family=family)
    [member] = context.trainer.train([plan])
    return member


def _task(
    context: Context,
    checkpoint: str,
    holdout: bool,
    balanced: bool = False,
    reweighted: bool = False,
    code: str = _ERM,
    params: dict[str, Any] | None = None,
) -> Task:
    """On every training row that has a domain. The curve is judged with the objective's weights."""
    if checkpoint not in ("best", "last"):
        raise InputError(f"checkpoint is {checkpoint!r}. Use best or last.")
    trainer = context.trainer
    rows = np.flatnonzero(trainer.partition.domains >= 0)
    task, risk = trainer.task(rows, trainer.seed("(network)")), trainer.groups_of(rows)
    offsets = None if balanced or reweighted else trainer.objective.rule(1).offsets
    classes = trainer.partition.task.classes(risk.labels)
    loss = BatchLoss(
        labels=risk.labels,
        groups=risk.groups,
        domains=trainer.partition.domains[rows],
        held=risk.shares * _held(task, risk.groups, classes) * bool(holdout),
        code=code,
        params=params or {},
        balanced=balanced,
        keep_best=checkpoint == "best",
        regression=trainer.objective_params.loss if isinstance(task.objective, Values) else None,
        offsets=() if offsets is None else tuple(offsets[0].tolist()),
    )
    return replace(task, objective=loss)


def _held(task: Task, *kinds: Any) -> Any:
    """(m,) about a fifth of the rows, but never all those of one value in any of `kinds` (m,)."""
    held = held_out(task)
    together = np.arange(len(held)) if task.groups is None else task.groups
    for kind in kinds:
        held &= ~np.isin(together, together[~np.isin(kind, kind[~held])])
    return held
