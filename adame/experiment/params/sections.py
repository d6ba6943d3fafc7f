"""`params.yaml` as one typed object. Each section's dataclass sits beside the code that owns it."""

import dataclasses
import json
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, cast

from adame.data.names import unknown_name
from adame.data.sources.locations import locate
from adame.data.sources.registry import DataParams
from adame.data.splits.splitting import SplitParams
from adame.errors import InputError
from adame.experiment.params.validation import build
from adame.experiment.params.yaml_file import parse_settings, parse_yaml, read_text, with_values
from adame.methods.entries import Entry, Listed, read_entries
from adame.methods.params import (
    BaselineParams,
    BoostParams,
    DistillParams,
    FinetuneParams,
    FitParams,
    ObjectiveParams,
    QParams,
    TuneParams,
    time_limit_setting,
)
from adame.methods.registry import METHODS, PER_DOMAIN
from adame.migrations.params import without_retired_keys
from adame.recipes.settings import setting

TABLE_KINDS = ("trees", "linear", "mlp", "forest", "extra-trees", "sklearn")
MAX_SEED = 2**32 - 1
_PLAIN_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")

PLACES = ("data.path", "data.mirror")
"""They say where the data lies. Its content has a hash of its own."""


@dataclass(frozen=True)
class EvaluateParams:
    delta: float = setting(
        0.05,
        "The certificate, Theorem 1 and `require` hold with probability 1 - delta.",
        gt=0,
        lt=1,
    )


@dataclass(frozen=True, kw_only=True)
class Params:
    recipe: str = setting("custom", "Names the table, and the experiment in MLflow.")
    replicates: tuple[int, ...] = setting(
        (0,), "One seed per replicate. Each draws its own folds and initial weights.", min_length=1
    )
    methods: tuple[Listed, ...] = setting(
        ("erm", "erm-ensemble", "expert-*", "adanet", "q-ensemble", "adame"),
        "The methods to compare. `expert-*` and `adaboost-*` stand for one method for each "
        "domain, and `module:function` for [a plugin](extending.md#a-method). An entry may also "
        "be [`{name, method, params, search}`](tuning.md).",
        min_length=1,
    )
    smoke: bool = setting(
        False, "Try every stage in minutes, with little data, few steps and random weights."
    )
    objective: Literal["error", "balanced", "worst-class"] = setting(
        "error",
        "What is minimised in the worst domain: its error, its error with all classes counting "
        "equally, or the error of its worst class.",
    )
    costs: dict[str, dict[str, float]] | None = setting(
        None,
        "The cost of each mistake, as `{TRUE: {PREDICTED: cost}}`. One that is not listed costs 1.",
    )
    require: dict[str, float] | None = setting(
        None,
        "In place of `costs`, [what must hold in every domain](requirements.md) for "
        "`data.positive`: `{recall: 0.8}`, `{precision: 0.6}` or `{flagged: 0.05}`.",
    )
    loss: Literal["squared", "absolute"] = setting("squared", "The loss of a regression.")
    time_limit: float | None = time_limit_setting()
    data: DataParams = field(default_factory=DataParams)
    split: SplitParams = field(default_factory=SplitParams)
    tune: TuneParams = field(default_factory=TuneParams)
    finetune: FinetuneParams
    train_q: QParams
    distill: DistillParams = field(default_factory=DistillParams)
    boost: BoostParams = field(default_factory=BoostParams)
    baselines: BaselineParams = field(default_factory=BaselineParams)
    evaluate: EvaluateParams = field(default_factory=EvaluateParams)

    def __post_init__(self) -> None:
        # These names become folders, shell words and MLflow keys.
        for key, name in [
            ("recipe", self.recipe),
            *(("finetune.families", name) for name in self.finetune.families),
        ]:
            if not _PLAIN_NAME.fullmatch(name):
                raise InputError(
                    f"{key} holds the name {name!r}. Use up to 64 ASCII letters, digits, - and _."
                )
        for seed in self.replicates:
            if not 0 <= seed <= MAX_SEED:
                raise InputError(f"replicates holds {seed}. Use seeds from 0 to {MAX_SEED}.")
            if self.replicates.count(seed) > 1:
                raise InputError(
                    f"replicates holds {seed} twice. Give each replicate its own seed."
                )
        methods = [entry.method for entry in self.entries]
        tied = [m for m in methods if m.startswith(tuple(PER_DOMAIN)) and m not in METHODS]
        if self.split.leave_out == "each" and (tied or self.boost.bounds or self.time_limit):
            raise InputError(
                "split.leave_out is each, and every fit must then be made alike without its "
                f"domain. Remove {', '.join(tied) or 'boost.bounds and time_limit'}, or name the "
                "domains to leave out."
            )
        if self.is_tuned:
            self._check_tuning(tied)

        known = [*self.finetune.families, *TABLE_KINDS]
        for name in set(self.finetune.told) - set(known):
            raise unknown_name("finetune.told", name, known)

    def _check_tuning(self, tied: list[str]) -> None:
        """`tied` are the methods that name a domain."""
        if self.time_limit:
            raise InputError(
                "tune.trials and time_limit are both set, and trials that a clock cuts short "
                "cannot be compared. Set time_limit to null, or tune.trials to 0."
            )
        if self.tune.by == "held-out" and self.split.scheme == "train":
            raise InputError(
                "tune.by is held-out, and split.scheme: train holds no row out. Set tune.by to "
                "val or domain, or choose another scheme."
            )
        if self.tune.by == "domain" and (tied or self.boost.bounds):
            raise InputError(
                "tune.by is domain, and every trial must then be made alike without each domain. "
                f"Remove {', '.join(tied) or 'boost.bounds'}, or set tune.by to held-out."
            )

    @property
    def is_tuned(self) -> bool:
        return self.tune.trials > 0

    @property
    def entries(self) -> tuple[Entry, ...]:
        return read_entries(self.methods)

    @property
    def objective_params(self) -> ObjectiveParams:
        stated = self.objective, self.costs, self.loss, self.data.domain_known, self.data.positive
        return ObjectiveParams(*stated, self.require, self.evaluate.delta)

    @property
    def fit(self) -> FitParams:
        boost, baselines = self.boost, self.baselines
        if self.time_limit:  # these train models that no prediction needs
            boost = replace(boost, learning_curve=False)
            baselines = replace(baselines, cross_fit=False)
        return FitParams(self.finetune, self.train_q, self.distill, boost, baselines)


def read_params(path: Path) -> Params:
    return parse_params(read_text(path))


def parse_params(text: str) -> Params:
    """The params as the stages use them: with defaults filled in, and cut down if `smoke`."""
    params = params_as_written(text)
    return _smoke(params) if params.smoke else params


def params_as_written(text: str) -> Params:
    return cast(Params, build(Params, without_retired_keys(parse_yaml(text))))


def data_params(start: dict[str, Any], settings: Iterable[str]) -> DataParams:
    """The section `data` alone: `start`, changed by `--set` options."""
    tree = parse_yaml(with_values(json.dumps({"data": start}), parse_settings(settings)))
    return cast(DataParams, build(DataParams, tree["data"], "data"))


def flatten(params: Params, sections: Iterable[str]) -> dict[str, Any]:
    """The JSON value of every key in these sections, by its dotted name."""
    flat = {key: value for name in sections for key, value in _leaves(name, getattr(params, name))}
    # Only under a requirement does a fit read delta, and need to be repeated when that changes.
    return flat | {"evaluate.delta": params.evaluate.delta} if flat.get("require") else flat


def _leaves(key: str, value: Any) -> Iterator[tuple[str, Any]]:
    if dataclasses.is_dataclass(value):
        for part in dataclasses.fields(value):
            yield from _leaves(f"{key}.{part.name}", getattr(value, part.name))
    elif key == "finetune.families":
        yield key, list(value)  # the order breaks ties
        for name, learner in value.items():
            yield from _leaves(f"{key}.{name}", learner)
    else:
        yield key, json.loads(json.dumps(value))


def _smoke(params: Params) -> Params:
    families = {name: learner.smoke() for name, learner in params.finetune.families.items()}
    boost, baselines = params.boost, params.baselines
    weak_learner = replace(boost.weak_learner, calls=min(boost.weak_learner.calls, 1))
    folds = 2 if params.split.scheme in ("crossfit", "mixed") else 1  # the fewest allowed
    return replace(
        params,
        split=replace(params.split, folds=folds),
        tune=replace(params.tune, trials=min(params.tune.trials, 2)),
        finetune=replace(params.finetune, families=families),
        train_q=replace(params.train_q, learner=params.train_q.learner.smoke()),
        boost=replace(boost, rounds=min(boost.rounds, 2), weak_learner=weak_learner),
        baselines=replace(
            baselines, extra_models=min(baselines.extra_models, 1), stumps=min(baselines.stumps, 10)
        ),
    )


def local_places(data: DataParams) -> dict[str, str]:
    """Those of `PLACES` that are set to a path, and not to an address."""
    places = zip(PLACES, (data.path, data.mirror), strict=True)
    return {key: place for key, place in places if place and "://" not in place}


def located(data: DataParams, root: Path) -> list[Path]:
    return [locate(place, root) for place in local_places(data).values()]


def made_relative(data: DataParams, root: Path) -> dict[str, str]:
    """A new value for each place that is an absolute path, in the project at `root`."""
    places = local_places(data).items()
    return {key: relative(Path(place), root) for key, place in places if Path(place).is_absolute()}


def relative(path: Path, root: Path) -> str:
    """`path` from the project at `root`, or from `~` if the way would lead through its name."""
    root, home = root.resolve(), Path(os.path.expanduser("~")).resolve()  # noqa: PTH111
    if ".." in path.parts or not path.is_relative_to(root):  # A link in the project is kept.
        # A link to a file is kept too, as its target may lack the suffix that tells the format.
        path = path.resolve() if path.is_dir() else path.parent.resolve() / path.name
    shared = Path(os.path.commonpath([path, root]))
    if path.is_relative_to(home) and not shared.is_relative_to(home):
        return Path("~", path.relative_to(home)).as_posix()
    name = Path(os.path.relpath(path, root)).as_posix()
    return f"./{name}" if name.startswith("~") else name
