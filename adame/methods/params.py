"""The sections of `params.yaml` that say how members, Q, the gate and the weights are fitted."""

from dataclasses import dataclass, field
from typing import Literal

from adame.learners.registry import AnyLearner
from adame.recipes.settings import setting


def time_limit_setting() -> float | None:
    """The top-level key `time_limit`, which is an argument of the estimators too."""
    return setting(None, "Seconds for training and weighing the pool, in each replicate.", gt=0)


@dataclass(frozen=True)
class ObjectiveParams:
    """The top-level keys that say what is minimised. `kind` is the key `objective`."""

    kind: Literal["error", "balanced", "worst-class"] = "error"
    costs: dict[str, dict[str, float]] | None = None
    loss: Literal["squared", "absolute"] = "squared"
    domain_known: bool = False
    positive: str | None = None
    require: dict[str, float] | None = None
    delta: float = 0.05
    """The chance that the requirement fails."""
    ungated: tuple[str, ...] = ()
    """The data's domains that have no gate of their own, and so no promise of their own."""

    @property
    def by_median(self) -> bool:
        return self.loss == "absolute"


@dataclass(frozen=True)
class FinetuneParams:
    families: dict[str, AnyLearner] = field(
        metadata={"description": "The learner of each family of members, by name.", "min_length": 1}
    )
    told: tuple[str, ...] = setting(
        (),
        "The families, by name or kind, that are domain-conditioned: one model takes the domain "
        "as an input, and acts as every expert. It applies only to tables.",
    )
    focus: float = setting(
        1.0, "The share of an expert's loss that comes from its own domain.", gt=0, le=1
    )
    contend: float | None = setting(
        None,
        "A family gets experts only if, on some domain, its held-out error is within this factor "
        "of the best family's. null gives every family experts.",
        ge=1,
    )
    clip: float = setting(12.0, "Centred logits are clipped to plus or minus this.", gt=0, le=1e4)


@dataclass(frozen=True)
class QParams:
    learner: AnyLearner = field(metadata={"description": "The learner of Q, and of the gate."})


@dataclass(frozen=True)
class DistillParams:
    gamma: float = setting(
        0.5,
        "The weight of the label's loss in [the gate's loss](method.md#q-and-the-gate). With 0, "
        "the gate is Q.",
        ge=0,
        le=1,
    )
    tau: float = setting(1.0, "The temperature at which the gate is distilled from Q.", gt=0)
    train: bool = setting(
        True,
        "Train a separate model as the gate. With false, the gate is Q with a refitted last layer.",
    )
    keep: Literal["better", "gate"] = setting(
        "better", "With `better`, Q is used if the gate has a higher out-of-fold loss."
    )


@dataclass(frozen=True)
class WeakLearnerParams:
    calls: int = setting(2, "How often boosting may ask for candidates. 0 turns it off.", ge=0)
    efforts: tuple[float, ...] = setting(
        (1.0, 3.0),
        "Each entry gives one candidate, which is trained that many times as hard as an expert.",
        min_length=1,
    )
    fresh: bool = setting(True, "Also train a candidate from scratch, on the worst domain alone.")
    focus: float = setting(
        0.75, "The share of a candidate's loss that comes from the worst domain.", gt=0, le=1
    )


@dataclass(frozen=True)
class BoostParams:
    rounds: int = setting(6, "The most rounds of boosting.", ge=0, le=10_000)
    beta1: float = setting(1e-3, "The penalty per unit of weight and complexity (Eq. 3).", ge=0)
    beta2: float = setting(1e-3, "The penalty per unit of weight (Eq. 3).", ge=0)
    cost_penalty: float = setting(
        0.0,
        "The share of the loss that members must save to double the cost of a prediction. Above "
        "0, a domain-conditioned model is also asked only as the likely domains.",
        ge=0,
    )
    refit: bool = setting(
        False,
        "Ship one model of all training examples for each member, in place of its folds' models. "
        "With `data.time` or `require` it has no effect.",
    )
    floor: float = setting(
        0.2,
        "The share of the loss that is averaged over the domains. The rest is the worst domain's.",
        ge=0,
        le=1,
    )
    bounds: dict[str, tuple[float, float]] | None = setting(
        None,
        "Limits on each domain's share of the loss, as `{DOMAIN: [low, high]}`. They replace "
        "`floor`.",
    )
    baseline: Literal["none", "own-best"] = setting(
        "none",
        "`own-best` measures each domain's loss against its best member's, so that a noisy domain "
        "does not take all the weight.",
    )
    shrink: float | None = setting(
        None,
        "Pull the weights towards those of a plain stack, with the strength of this many "
        "examples. null leaves them free.",
        gt=0,
    )
    tilt_gate: bool = setting(False, "Let the gate lean towards the domains that do worst.")
    refit_gate: bool = setting(True, "Refit the gate's last layer after each round.")
    learning_curve: bool = setting(
        False,
        "Find out whether the worst domain is [short of "
        "data](results.md#short-of-data-or-just-hard).",
    )
    weak_learner: WeakLearnerParams = setting(WeakLearnerParams(), "Fresh candidates.")


@dataclass(frozen=True)
class BaselineParams:
    extra_models: int = setting(
        0,
        "The most models that `erm-ensemble` may add to its folds to match AdaME's training cost.",
        ge=0,
    )
    cross_fit: bool = setting(
        False,
        "Train each baseline again without each fold, which gives it a held-out figure. "
        "Off under `time_limit`.",
    )
    dro_step: float = setting(0.01, "The step size of `group-dro`'s group weights.", gt=0)
    stumps: int = setting(200, "The rounds of `adaboost-*` and `multiboost`.", ge=1)
    student_effort: float = setting(
        2.0, "How many times as hard as `erm` the model `adame-student` trains.", gt=0
    )


@dataclass(frozen=True)
class TuneParams:
    trials: int = setting(
        0, "How many [trials](tuning.md) each method gets. 0 tunes nothing.", ge=0, le=10_000
    )
    by: Literal["held-out", "val", "domain"] = setting(
        "held-out",
        "What judges a trial: its held-out figure, the split `val`, or each training domain left "
        "out in turn.",
    )


@dataclass(frozen=True)
class FitParams:
    finetune: FinetuneParams
    train_q: QParams
    distill: DistillParams = field(default_factory=DistillParams)
    boost: BoostParams = field(default_factory=BoostParams)
    baselines: BaselineParams = field(default_factory=BaselineParams)
