"""The phases of training, and the learning rate at each of their steps."""

import math
from dataclasses import dataclass

from adame.learners.neural.training.params import Training


@dataclass(frozen=True)
class Phase:
    """A run of steps with one optimiser and one set of free weights."""

    first: int
    steps: int
    peak_rate: float
    last_blocks: int | None
    """How many final blocks train beside the last layer. None is all of them."""

    @property
    def end(self) -> int:
        return self.first + self.steps


def plan_phases(training: Training, steps_per_epoch: float, effort: float) -> list[Phase]:
    """The head's phase, then the full one, less any that has no steps."""
    head, full = training.head_steps, training.steps
    if head is None:
        head = math.ceil((training.head_epochs or 0) * steps_per_epoch)
    if full is None:
        full = math.ceil((training.epochs or 0) * steps_per_epoch)
        full = full and max(full, training.min_steps or 0)
    head, full = math.ceil(head * effort), math.ceil(full * effort)
    assert training.learning_rate is not None, "the learner fills in its own rate"
    phases = [
        Phase(0, head, training.head_learning_rate, last_blocks=0),
        Phase(head, full, training.learning_rate, training.last_blocks),
    ]
    return [phase for phase in phases if phase.steps]


def learning_rate(training: Training, phase: Phase, step: int) -> float:
    """The rate at `step`, which counts from 0 at the start of training.

    The last step of the warm-up is the first at the peak. Decay is counted from the next.
    """
    step -= phase.first
    warmup = training.warmup_steps
    if warmup is None:
        warmup = round(training.warmup * phase.steps)
    if step < warmup:
        return phase.peak_rate * (step + 1) / warmup
    if training.schedule == "step":
        return phase.peak_rate * training.decay_factor ** ((step - warmup) // training.decay_steps)
    return phase.peak_rate * (1 + math.cos(math.pi * (step - warmup) / (phase.steps - warmup))) / 2
