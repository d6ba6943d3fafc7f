"""What every learner and model has in common."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol, TypeAlias

from adame.core.arrays import Floats, Ints
from adame.data.inputs import Inputs

STEPS = "steps"
"""The note of a learner that found out how long to train: what it would take as `Task.steps`."""


@dataclass(frozen=True, eq=False)
class Labels:
    """Minimise the mean cross-entropy."""

    labels: Ints
    """(m,)"""


@dataclass(frozen=True, eq=False)
class WorstDomain:
    """Group DRO: minimise cross-entropy under exponentiated-gradient domain weights."""

    labels: Ints
    """(m,)"""
    domains: Ints
    """(m,) integers from 0."""
    step: float
    """The step size of the domain weights, per batch."""


@dataclass(frozen=True, eq=False)
class Teacher:
    """Minimise the cross-entropy against given class probabilities."""

    probabilities: Floats
    """(m, outputs)"""


@dataclass(frozen=True, eq=False)
class GateLoss:
    """Eq. 5: gamma * cross-entropy(f(x), y) + (1 - gamma) * tau^2 * KL(Q_tau || g_tau)."""

    q_logits: Floats
    """(m, p)"""
    experts: Floats
    """(m, p, classes) the weighted members under each gate, so that f = sum_l g_l * experts_l."""
    labels: Ints
    """(m,)"""
    gamma: float
    tau: float


@dataclass(frozen=True, eq=False)
class Values:
    """Regression with one output: minimise the mean of (f - y)^2 / 2, or of |f - y|."""

    values: Floats
    """(m,) standardised by the caller."""
    absolute: bool
    scaling: Floats | None = None
    """(2,) the centre and the spread that standardised them, for a model that is fitted already."""


@dataclass(frozen=True, eq=False)
class BatchLoss:
    """For networks only: minimise what the function `code` makes of each batch."""

    labels: Ints | Floats
    """(m,) classes, or standardised values."""
    groups: Ints
    """(m,) integers from 0."""
    domains: Ints
    """(m,)"""
    held: Floats
    """(m,) 0 for a row to train on. Any other is held out, with this weight in the curve."""
    code: str
    """The `module:function` that is called as `function(batch, **params)`."""
    params: dict[str, Any]
    balanced: bool
    """Whether a batch draws its groups equally, however many rows they have."""
    keep_best: bool = False
    """Whether the network ends with the weights of its best epoch on the held-out rows."""
    regression: Literal["squared", "absolute"] | None = None
    offsets: tuple[float, ...] = ()
    """What the decision will add to the logits, and so the curve does too."""

    @property
    def plain(self) -> "Labels | Values":
        """The ordinary loss of each row."""
        labels: Any = self.labels
        return Values(labels, self.regression == "absolute") if self.regression else Labels(labels)


TaskLoss: TypeAlias = Labels | WorstDomain | Teacher | GateLoss | Values | BatchLoss
Curves: TypeAlias = dict[str, tuple[tuple[int, float], ...]]
"""By the name of a figure, its (epoch, value) pairs."""


@dataclass(frozen=True, eq=False)
class Task:
    """One thing to learn. Arrays in `objective` and `weights` line up with `rows`."""

    inputs: Inputs
    """All rows of the data set, so that work on inputs alone is cached once for every task."""
    rows: Ints
    """(m,) the only rows that anything may be fitted on."""
    objective: TaskLoss
    outputs: int
    """The number of scores per row. Some classes may have no row in this task."""
    seed: int
    weights: Floats | None = None
    """(m,) each row's share of the loss, with mean 1. None weighs rows equally."""
    effort: float = 1.0
    """Scales how far the model may move: steps of a network, inverse penalty of a linear model."""
    groups: Ints | None = None
    """(m,) rows that a learner keeps together when it sets some aside to decide when to stop."""
    class_names: tuple[str, ...] = ()
    """What each output stands for. Empty when the outputs are domains."""
    steps: int | None = None
    """How long to train, for a learner that would otherwise set rows aside to find that out."""


@dataclass(frozen=True)
class Workspace:
    """Where work happens. Nothing here changes a result on a given device."""

    cache: Path | None = None
    """Holds arrays derived from inputs alone: pixels, tokens, frozen features."""
    checkpoint: Path | None = None
    """A file to resume this one task from, and to save its state to."""
    device: str = "auto"
    progress: Callable[[int, int], None] = lambda done, total: None
    """Called with the steps done and the steps in all."""
    memo: dict[str, Any] = field(default_factory=dict)
    """What models share while they see the same inputs, keyed by content."""


class Model(Protocol):
    """A trained function from inputs to scores. Saving and loading it uses no pickle.

    Its class method `load(folder, assets)` reads what `save` wrote. Borrowed weights come from
    the folder `assets`, or if that is None, from their hub.
    """

    @property
    def format(self) -> str:
        """Names the class in `adame.learners.model_folders`."""

    def scores(self, inputs: Inputs, rows: Ints, workspace: Workspace) -> Floats:
        """(len(rows), outputs) finite float32 logits. A row's do not depend on the other rows."""

    def features(self, inputs: Inputs, rows: Ints, workspace: Workspace) -> Any:
        """(len(rows), d), dense or sparse: what the last layer sees, or the scores if none."""
        return self.scores(inputs, rows, workspace)

    def save(self, folder: Path) -> None:
        """Write into an existing folder. Equal models give equal bytes."""

    def bundle(self, assets: Path) -> None:
        """Write what the model borrows, such as a frozen encoder, once for all that share it."""
        return


@dataclass(frozen=True)
class Fit:
    """A model, and what it took to train."""

    model: Model
    capacity: float = 1e12
    """An estimate of the Rademacher complexity of the logits on m rows, times sqrt(m).

    The default says that nothing is known, so the complexity gets its upper limit.
    """
    flops: float = 0.0
    """The arithmetic of training, counted and not timed, so the same on every machine."""
    losses: tuple[tuple[int, float], ...] = ()
    """(step, training loss) at up to 200 steps."""
    notes: dict[str, str] = field(default_factory=dict)
    """Choices made in training, such as the device, the precision and `STEPS`."""
    curves: Curves = field(default_factory=dict)
    """On the rows that a `BatchLoss` holds out."""


class Learner(Protocol):
    """A frozen dataclass of params.

    One that `params.yaml` may name also has a `kind`, the kinds of input that it `reads`, and
    `smoke()`: the same architecture with few steps, small inputs and no download. Its module
    imports nothing heavier than NumPy, because every command reads that file.
    One that cannot learn a `GateLoss` sets `follows_gradients = False`, and Q is then the gate.
    One that never calls `workspace.progress`, where a deadline ends it, sets `stoppable = False`.
    """

    def fit(self, task: Task, workspace: Workspace, start: Any = None) -> Fit:
        """Train a model, or adapt `start`, which this learner trained and which stays as it is."""
