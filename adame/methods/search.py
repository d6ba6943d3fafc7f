"""A row's search space, and the params that Optuna draws from it."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import fields
from typing import Any

import optuna
from optuna import distributions
from optuna.samplers import RandomSampler, TPESampler
from optuna.trial import TrialState

from adame.methods.context import Context
from adame.methods.entries import is_number
from adame.methods.overrides import FAMILIES, Place, value_at
from adame.methods.params import FitParams
from adame.methods.registry import METHODS, default_search
from adame.methods.variants import Scope, Variant

SPREADS = {
    "learning_rate": 3,
    "leaves": 3,
    "leaf_rows": 4,
    "column_share": 3,
    "penalty": 10,
    "adapt_penalty": 10,
    "gamma": 3,
    "weight_decay": 10,
    "dropout": 2,
    "train.learning_rate": 10,
    "train.weight_decay": 10,
    "adapt.learning_rate": 10,
}
"""A learner that has one of these keys is searched within this factor of its own value."""
_STUMPS, _STUMPS_SPREAD = "baselines.stumps", 4

RANDOM_TRIALS, LATER_TRIALS = 10, 4
"""The trials that are drawn at once: first at random, and then by TPE from all earlier figures.

They do not depend on the number of workers or of trials, so neither changes what is drawn.
"""
_ATTEMPTS = 200  # to draw params that no trial has had
_DIGITS = 3


def search_space(variant: Variant, context: Context) -> dict[str, Any]:
    """Its entry's, or else its learners' and then its method's, less what its `params` fix."""
    if variant.entry.search is not None:
        return {str(key): values for key, values in variant.entry.search.items()}
    scope, method = variant.scope(context), variant.entry.method
    given, params = dict(scope.dotted(variant.entry.params)), scope.applied(variant.entry.params)[1]
    spreads: dict[str, int] = {}
    if scope.networks:
        family, _ = scope.method.learner(context)
        spreads = {f"{family}.{k}": SPREADS[k] for k in SPREADS if not k.startswith("adapt")}
    elif method.startswith(("adaboost-", "multiboost")):
        spreads = {_STUMPS: _STUMPS_SPREAD}
    elif method != "majority" and (method in METHODS or method.startswith("expert-")):
        spreads = {f"{f}.{k}": SPREADS[k] for f in params.finetune.families for k in SPREADS}
    space = dict(_around(scope, params, spreads)) | default_search(scope.method)
    fixed = {place for key in given if key not in scope.arguments for place in scope.keys[key]}
    return {k: v for k, v in space.items() if k not in given and fixed.isdisjoint(scope.keys[k])}


def _around(
    scope: Scope, params: FitParams, spreads: Mapping[str, int]
) -> Iterator[tuple[str, dict[str, Any]]]:
    for key, spread in spreads.items():
        for place in _kept(scope.keys[key], params):
            if not is_number(value := value_at(params, place)) or not value:
                continue
            section = fields(value_at(params, place[:-1]))
            limits = next(field.metadata for field in section if field.name == place[-1])
            most = limits.get("le", max(value, 0.9 * limits.get("lt", float("inf"))))
            low, high = max(value / spread, limits.get("ge", 0)), min(value * spread, most)
            whole = isinstance(value, int)
            ends = (round(end) if whole else _rounded(end) for end in (low, high))
            short = key.partition(".")[2] if scope.networks else key
            yield short, dict(zip(("low", "high"), ends, strict=True), log=True)


def _kept(places: list[Place], params: FitParams) -> list[Place]:
    return [p for p in places if p[:2] != FAMILIES or p[2] in params.finetune.families]


def starting_values(variant: Variant, context: Context, keys: Mapping[str, Any]) -> dict[str, Any]:
    """What each key is without tuning, if it has one value."""
    scope = variant.scope(context)
    arguments, params = scope.applied(variant.entry.params)
    start = scope.arguments | arguments
    for key in (key for key in keys if key not in start):
        values = [value_at(params, place) for place in _kept(scope.keys[key], params)]
        if values and all(value == values[0] for value in values):
            start[key] = values[0]
    return {key: start[key] for key in keys if key in start}


class Search:
    """The first trial takes those of `start` that lie in the space.

    Each trial has a seed of its own, and learners' keys are drawn first. So methods that search the
    same learners draw the same random values for them, and share those jobs.
    """

    def __init__(
        self, space: Mapping[str, Any], start: Mapping[str, Any], seed: Callable[..., int]
    ) -> None:
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self._space, self._seed, self._study = space, seed, optuna.create_study()
        self._ranges = {key: _distribution(space[key], start.get(key)) for key in space}
        inside = {key: start[key] for key in start if self._holds(key, start[key])}
        self._start = {key: inside[key] for key in inside if _is_range(space[key])}
        self._asked: dict[str, optuna.Trial] = {}
        self._study.enqueue_trial(
            {k: v if k in self._start else space[k].index(v) for k, v in inside.items()}
        )

    def ask(self) -> dict[str, Any] | None:
        """None once a space of lists has no combination left."""
        for attempt in range(_ATTEMPTS):
            seed = self._seed("(trial)", len(self._asked), attempt)
            self._study.sampler = (
                RandomSampler(seed)
                if attempt or len(self._asked) < RANDOM_TRIALS
                else TPESampler(seed=seed, n_startup_trials=1)
            )
            trial = self._study.ask(self._ranges)
            params = {key: self._value(key, drawn) for key, drawn in trial.params.items()}
            params |= {} if self._asked else self._start
            if self._asked.setdefault(json.dumps(params), trial) is trial:
                return params
            self._study.tell(trial, state=TrialState.FAIL)
        return None

    def tell(self, params: Mapping[str, Any], figure: float | None) -> None:
        """Lower is better. None is a trial that failed."""
        state = TrialState.FAIL if figure is None else TrialState.COMPLETE
        self._study.tell(self._asked[json.dumps(params)], figure, state)

    def _holds(self, key: str, value: Any) -> bool:
        values = self._space[key]
        if _is_range(values):
            return is_number(value) and values["low"] <= value <= values["high"]
        return value in values

    def _value(self, key: str, drawn: Any) -> Any:
        values = self._space[key]
        if not _is_range(values):
            return values[drawn]
        rounded = drawn if isinstance(drawn, int) else _rounded(drawn)
        return min(max(rounded, values["low"]), values["high"])


def _distribution(values: Any, start: Any) -> distributions.BaseDistribution:
    """A list is drawn by its places, since Optuna takes no lists or mappings as choices."""
    if not _is_range(values):
        return distributions.CategoricalDistribution(range(len(values)))
    low, high, log = values["low"], values["high"], values.get("log", False)
    if isinstance(low, int) and isinstance(high, int) and not isinstance(start, float):
        return distributions.IntDistribution(low, high, log=log)
    return distributions.FloatDistribution(low, high, log=log)


def _is_range(values: Any) -> bool:
    return isinstance(values, Mapping)


def _rounded(value: float) -> float:
    return float(f"{value:.{_DIGITS}g}")
