"""The names that the params key `methods` takes. A new method is one file and one line here."""

from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING

from adame.data.selection import unknown_name

if TYPE_CHECKING:
    from adame.methods.context import Method
    from adame.methods.ensemble import Ensemble

METHODS = {
    "erm": "baselines.single:erm",
    "erm-ensemble": "baselines.single:erm_ensemble",
    "group-dro": "baselines.single:group_dro",
    "dfr": "baselines.single:dfr",
    "adaboost-all": "baselines.stumps:adaboost",
    "multiboost": "baselines.stumps:multiboost",
    "adanet": "boosted:adanet",
    "q-ensemble": "baselines.q_weighted:q_ensemble",
    "dmsa": "baselines.q_weighted:dmsa",
    "adame-figure2": "boosted:adame_figure2",
    "adame-student": "baselines.student:student",
    "adame": "boosted:adame",
}
PER_DOMAIN = {"expert-": "baselines.single:expert", "adaboost-": "baselines.stumps:adaboost"}
"""A prefix takes a domain's name after it, or `*` for every domain."""

EVERY_DOMAIN = ("*", "<domain>")


def check_name(name: str) -> None:
    """Refuse what cannot be a method, whatever the data's domains are."""
    if name not in METHODS and not name.startswith(tuple(PER_DOMAIN)):
        known = [*METHODS, *(prefix + "*" for prefix in PER_DOMAIN)]
        raise unknown_name("methods", name, known)


def resolve(names: Sequence[str], domain_names: Sequence[str]) -> dict[str, "Method"]:
    """The methods that `names` ask for, by the name of their table row."""
    methods: dict[str, Method] = {}
    for name in names:
        check_name(name)
        if name in METHODS:
            methods[name] = _load(METHODS[name])
            continue
        prefix = next(prefix for prefix in PER_DOMAIN if name.startswith(prefix))
        wanted = name.removeprefix(prefix)
        if wanted not in (*EVERY_DOMAIN, *domain_names):
            raise unknown_name("methods", name, [prefix + domain for domain in domain_names])
        for index, domain in enumerate(domain_names):
            if wanted in (*EVERY_DOMAIN, domain):
                row = prefix + domain + (" (domain)" if prefix + domain in METHODS else "")
                methods[row] = partial(_load(PER_DOMAIN[prefix]), domain=index)
    return methods


def _load(target: str) -> Callable[..., "Ensemble"]:
    module, function = target.split(":")
    method: Callable[..., Ensemble] = getattr(import_module(f"adame.methods.{module}"), function)
    return method
