"""The sections of `params.yaml` that say how members, Q, the gate and the weights are fitted."""

from dataclasses import dataclass, field
from typing import Literal

from adame.learners.registry import AnyLearner
from adame.recipes.settings import setting


@dataclass(frozen=True)
class ObjectiveParams:
    """The top-level keys that say what is minimised. `kind` is the key `objective`."""

    kind: Literal["error", "balanced", "worst-class"] = "error"
    costs: dict[str, dict[str, float]] | None = None
    loss: Literal["squared", "absolute"] = "squared"
    domain_known: bool = False
    positive: str | None = None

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
        "For tables: the families, by name or kind, that train one model with the domain as an "
        "input and ask it as each domain, in place of adapting an expert to each.",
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
        0.5, "The weight of the task loss in Eq. 5. With 0, the gate is Q.", ge=0, le=1
    )
    tau: float = setting(1.0, "The temperature of the KL term.", gt=0)
    train: bool = setting(
        True, "Train a model as the gate. With false, the gate is Q with its head refitted."
    )
    keep: Literal["better", "gate"] = setting(
        "better", "`better` falls back on Q when the gate has a higher loss on held-out rows."
    )


@dataclass(frozen=True)
class WeakLearnerParams:
    calls: int = setting(2, "How often boosting may ask for candidates. 0 turns it off.", ge=0)
    efforts: tuple[float, ...] = setting(
        (1.0, 3.0),
        "One candidate per entry, trained this many times as hard as an expert.",
        min_length=1,
    )
    fresh: bool = setting(
        True, "One more candidate, trained from the start on the worst domain alone."
    )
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
        False, "Ship one model of all training rows for each member, in place of its folds' models."
    )
    floor: float = setting(
        0.2, "Each domain weighs at least floor / p. 0 gives the paper's simplex.", ge=0, le=1
    )
    bounds: dict[str, tuple[float, float]] | None = setting(
        None, "`[low, high]` for a domain's weight, by name. Replaces `floor`."
    )
    baseline: Literal["none", "own-best"] = setting(
        "none",
        "`own-best` measures each domain against the best held-out loss of any member there, so "
        "that one that is merely noisy does not take all the weight.",
    )
    shrink: float | None = setting(
        None,
        "Pull each gate's weights towards those that all gates share, as hard as this many rows "
        "would. null leaves them free.",
        gt=0,
    )
    tilt_gate: bool = setting(False, "Let the gate lean towards the domains that do worst.")
    refit_gate: bool = setting(True, "Refit the gate's head after each round.")
    learning_curve: bool = setting(
        False,
        "Refit one family that is no network on less of the worst domain, to tell whether that "
        "is short of data. Off under `time_limit`.",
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
    student_copies: int = setting(
        0,
        "For a table with no text or image: altered copies of each training row, which `adame` "
        "labels for `adame-student`. With any, every family is tried as the student.",
        ge=0,
        le=100,
    )


@dataclass(frozen=True)
class FitParams:
    finetune: FinetuneParams
    train_q: QParams
    distill: DistillParams = field(default_factory=DistillParams)
    boost: BoostParams = field(default_factory=BoostParams)
    baselines: BaselineParams = field(default_factory=BaselineParams)
