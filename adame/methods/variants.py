"""A row's method with its params, and the pool that those params call for."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any

from adame.data.schema import Kind
from adame.methods.context import Context, Method
from adame.methods.ensemble import Ensemble
from adame.methods.entries import Entry, taken
from adame.methods.gating import distill, train_q
from adame.methods.members import Member
from adame.methods.overrides import FAMILIES, Keys, takes_mappings, with_value
from adame.methods.params import FinetuneParams, FitParams
from adame.methods.pool import generalist_plan, train_pool, without_trunks
from adame.methods.registry import EVERY_DOMAIN, controls, default_params, load_method, resolve
from adame.methods.trainer import Trainer

_ONE_MODEL = ("erm", "group-dro", "reweight", "dfr")
"""They take the best family from the pool, and need neither its experts nor the gate."""


@dataclass(frozen=True)
class Scope:
    """What an entry's params can reach, on inputs of one kind."""

    method: Any
    fit: FitParams
    kind: Kind

    @cached_property
    def arguments(self) -> dict[str, Any]:
        """The method's own, each with its default. They come before any other key."""
        return {k: v for k, v in default_params(self.method).items() if k != "domain"}

    @cached_property
    def networks(self) -> dict[str, Any]:
        """Those that it may train, if it trains a network whatever the pool's best family is."""
        networks = getattr(self.method, "networks", None)
        return networks(self.fit.finetune.families, self.kind) if networks else {}

    @cached_property
    def params(self) -> FitParams:
        """With any built-in network among the families."""
        families = self.fit.finetune.families | self.networks
        return replace(self.fit, finetune=replace(self.fit.finetune, families=families))

    @cached_property
    def keys(self) -> Keys:
        return Keys(self.params, self.networks or self.fit.finetune.families)

    def dotted(self, given: Mapping[str, Any], section: str = "") -> Iterator[tuple[str, Any]]:
        """`{train: {epochs: 3}}` as `train.epochs`."""
        for name, value in given.items():
            key = f"{section}{name}"
            is_value = key in self.arguments or any(map(takes_mappings, self.keys[key]))
            if isinstance(value, dict) and not is_value:
                yield from self.dotted(value, f"{key}.")
            else:
                yield key, value

    def applied(self, given: Mapping[str, Any]) -> tuple[dict[str, Any], FitParams]:
        """The method's arguments, and the params of its fit."""
        settings, params = dict(self.dotted(given)), self.params
        arguments = {key: settings.pop(key) for key in self.arguments if key in settings}
        changes = [(place, value) for key, value in settings.items() for place in self.keys[key]]
        for place, value in sorted(changes, key=lambda change: change[0] == FAMILIES):
            params = with_value(params, place, value)
        return arguments, params


@dataclass(frozen=True)
class Variant:
    """One row. An entry such as `expert-*` gives several."""

    entry: Entry
    """Under the row's name."""
    method: Method
    """It also takes the method's arguments."""

    def with_params(self, params: Mapping[str, Any]) -> "Variant":
        return replace(self, entry=replace(self.entry, params={**self.entry.params, **params}))

    def scope(self, context: Context) -> Scope:
        return Scope(load_method(self.entry.method), context.params, context.trainer.inputs.kind)

    def prepared(self, context: Context) -> tuple[Context, Method]:
        """Its own context and method. Jobs are cached, so only what its params change trains."""
        scope, usual = self.scope(context), context.params
        arguments, params = scope.applied(self.entry.params)
        method = partial(self.method, **arguments) if arguments else self.method
        if arguments:
            vars(method)["trains_afresh"] = getattr(scope.method, "trains_afresh", False)
        trainer = replace(context.trainer, prefix=f"{context.trainer.prefix}{self.entry.name}/")
        pool, q, gate = context.pool, context.q, context.gate
        if scope.networks:  # it trains its network itself, and needs no other pool
            pool = tuple(member for member in pool if member.family in params.finetune.families)
        elif self.entry.method in _ONE_MODEL and params.finetune != usual.finetune:
            pool = _generalists(trainer, params.finetune)
        else:
            if params.finetune != usual.finetune:
                pool = train_pool(trainer, params.finetune)
            if params.train_q != usual.train_q:
                q = train_q(trainer, params.train_q.learner)
            if q and (pool, q, params.distill) != (context.pool, context.q, usual.distill):
                gate = distill(trainer, pool, q, params.train_q.learner, params.distill).gate
        return Context(trainer, params, pool, q, gate, warn=context.warn), method


def _generalists(trainer: Trainer, params: FinetuneParams) -> tuple[Member, ...]:
    if without_trunks(params) != params:  # a trunk's job trains its experts too
        return train_pool(trainer, params)
    return tuple(
        trainer.train([generalist_plan(trainer, name, params) for name in params.families])
    )


def variants_of(
    entries: Sequence[Entry], domain_names: Sequence[str], regression: bool = False
) -> dict[str, Variant]:
    """By the name of their row."""
    variants: dict[str, Variant] = {}
    added = (Entry(name, name) for name in controls([entry.method for entry in entries]))
    for entry in (*added, *entries):
        for usual, method in resolve([entry.method], domain_names, regression).items():
            name = usual if entry.name == entry.method else entry.name
            if entry.name != entry.method and entry.method.endswith(EVERY_DOMAIN):
                name = f"{entry.name}-{usual.partition('-')[2]}"
            variant = Variant(replace(entry, name=name, method=usual), method)
            if variants.setdefault(name, variant).entry != variant.entry:
                raise taken(name)
    return variants


def owned(ensemble: Ensemble, row: str, shared: Context) -> Ensemble:
    """With `row` on each member that `shared` lacks, since another's may have the same name."""
    common = {*shared.pool, *(gate.member for gate in (shared.q, shared.gate) if gate)}

    @cache
    def marked(member: Member) -> Member:
        views = tuple(map(marked, member.views))
        return member if member in common else replace(member, owner=row, views=views)

    halves = tuple(half.of_members(marked) for half in ensemble.halves)
    return replace(ensemble.of_members(marked), halves=halves)
