"""The names that the params key `methods` takes. A new method is one file and one line here.

A method is called as `method(context, **params)`. Its keyword defaults are its params, and its
attribute `search` is its default search space.
"""

import inspect
from collections.abc import Sequence
from functools import partial
from math import inf
from typing import TYPE_CHECKING, Any

from adame.data.names import unknown_name
from adame.errors import InputError
from adame.provenance import plugins

if TYPE_CHECKING:
    from adame.methods.context import Context, Method
    from adame.methods.ensemble import Ensemble

METHODS = {
    "majority": "baselines.single:majority",
    "erm": "baselines.single:erm",
    "erm-ensemble": "baselines.single:erm_ensemble",
    "group-dro": "baselines.single:group_dro",
    "reweight": "baselines.single:reweight",
    "dfr": "baselines.single:dfr",
    "adaboost-all": "baselines.published:adaboost",
    "multiboost": "baselines.published:multiboost",
    "adanet": "boosting:adanet",
    "q-ensemble": "baselines.published:q_ensemble",
    "dmsa": "baselines.published:dmsa",
    "adame-figure2": "boosting:adame_figure2",
    "adame-student": "baselines.student:student",
    "adame": "boosting:adame",
}
ON_A_NETWORK = {
    "erm-network": "baselines.losses:erm",
    "group-dro-network": "baselines.losses:group_dro",
    "reweight-network": "baselines.losses:reweight",
    "coral": "baselines.losses:coral",
    "irm": "baselines.losses:irm",
    "vrex": "baselines.losses:vrex",
    "jtt": "baselines.hooked:jtt",
}
"""These train a torch network, whatever the pool's best family is."""
PER_DOMAIN = {"expert-": "baselines.single:expert", "adaboost-": "baselines.published:adaboost"}
"""A prefix takes a domain's name after it, or `*` for every domain."""

FOR_CLASSES = (
    "group-dro",
    "jtt",
    "adaboost-",
    "multiboost",
    "dmsa",
    "adame-figure2",
    "adame-student",
)
"""A regression leaves these out."""
EVERY_DOMAIN = ("*", "<domain>")
_BUILT_IN = METHODS | ON_A_NETWORK
_LOSS_METHOD = "adame.methods.baselines.hooked:LossMethod"
"""By name, since importing it would tie every stage to the code of the networks."""


def target(name: str) -> str:
    """The `module:function` of a method. Refuses what can be none, whatever the domains are."""
    prefixed = (built_in for prefix, built_in in PER_DOMAIN.items() if name.startswith(prefix))
    if built_in := _BUILT_IN.get(name) or next(prefixed, None):
        return f"adame.methods.{built_in}"
    if found := plugins.find("methods", name):
        return found
    known = [*_BUILT_IN, *(prefix + "*" for prefix in PER_DOMAIN), *plugins.registered("methods")]
    raise unknown_name("methods", name, known)


def method_code(name: str) -> list[str]:
    """For `imports.follow`. Any outside function may be a loss, and only running it would tell."""
    needs_no_loop = name in METHODS or name.startswith(tuple(PER_DOMAIN))
    return [target(name)] if needs_no_loop else [target(name), _LOSS_METHOD, target("erm-network")]


def load_method(name: str) -> Any:
    """What is called as `method(context, **params)`."""
    function = plugins.load(code := target(name))
    return plugins.load(_LOSS_METHOD)(name, code) if is_loss(function) else function


def is_loss(function: Any) -> bool:
    """A loss calls its first argument `batch`. Any other function is given a `Context`."""
    return callable(function) and [*inspect.signature(function).parameters][:1] == ["batch"]


def default_params(method: Any) -> dict[str, Any]:
    """The params that a method takes, each with its default."""
    arguments = list(inspect.signature(method).parameters.values())[1:]
    return {found.name: found.default for found in arguments if found.default is not found.empty}


def default_search(method: Any) -> dict[str, Any]:
    """For each key, a list of values or `{low, high, log}`."""
    return dict(getattr(method, "search", {}))


def controls(names: Sequence[str]) -> list[str]:
    """The methods to add, so that a loss meets the listed baselines on its own network."""
    twins = {name: f"{name}-network" for name in METHODS if f"{name}-network" in ON_A_NETWORK}
    others = (name for name in names if name not in twins.values())
    if not any(name in ON_A_NETWORK or is_loss(plugins.load(target(name))) for name in others):
        return []
    return [twin for name, twin in twins.items() if name in names and twin not in names]


def resolve(
    names: Sequence[str], domain_names: Sequence[str], regression: bool = False
) -> dict[str, "Method"]:
    """The methods that `names` ask for, by the name of their table row."""
    methods: dict[str, Method] = {}
    for name in (*controls(names), *names):
        if regression and name.startswith(FOR_CLASSES):
            continue
        method = load_method(name)
        prefix = next((prefix for prefix in PER_DOMAIN if name.startswith(prefix)), None)
        if name in METHODS or prefix is None:
            ours = name in _BUILT_IN or is_loss(plugins.load(target(name)))
            methods[name] = method if ours else partial(checked_fit, name, method)
            continue
        wanted = name.removeprefix(prefix)
        if wanted not in (*EVERY_DOMAIN, *domain_names):
            raise unknown_name("methods", name, [prefix + domain for domain in domain_names])
        for index, domain in enumerate(domain_names):
            if wanted in (*EVERY_DOMAIN, domain):
                row = prefix + domain + (" (domain)" if prefix + domain in METHODS else "")
                methods[row] = partial(method, domain=index)
    return methods


def checked_fit(name: str, method: "Method", context: "Context", /, **params: Any) -> "Ensemble":
    """Fit an outside method, and refuse an answer that could not be stored or evaluated."""
    from adame.methods.ensemble import Ensemble

    with plugins.blamed(name):
        found = context.fit(partial(method, **params) if params else method)
        if not isinstance(found, Ensemble):
            raise InputError(f"{name} returned {found!r}. Return an Ensemble.")
        shape = len(found.gate.head.bias) if found.gate else 1, len(found.members)
        if found.alpha.shape != shape or not ((found.alpha >= 0) & (found.alpha < inf)).all():
            raise InputError(f"{name} must give alpha the shape {shape}, and finite weights >= 0.")
    keys: dict[str, list[str]] = {}
    fitted = (member for fit in context.fitted.values() for member in (*fit.members, *fit.used))
    for member in (*context.pool, *fitted):
        model_keys = [model.key for model in member.models]
        if keys.setdefault(member.name, model_keys) != model_keys:
            raise InputError(f"{name} trained a member called {member.name}, which is taken.")
    return found
