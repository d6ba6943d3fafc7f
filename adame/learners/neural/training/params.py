"""The params that say how a network is trained, in which phases, and how its images are varied."""

import math
from dataclasses import dataclass, replace
from typing import Literal, Self

from adame.recipes.settings import setting

_LEARNERS_OWN = ("epochs", "head_epochs", "min_steps", "batch_size", "learning_rate")


@dataclass(frozen=True)
class Training:
    """Training has two phases, each with its own schedule: the last layer, then all weights."""

    epochs: float | None = setting(None, "Epochs of training the whole network.", ge=0)
    steps: int | None = setting(None, "The number of steps, in place of `epochs`.", ge=0)
    min_steps: int | None = setting(
        None, "The least number of steps, however small the data is.", ge=0
    )
    head_epochs: float | None = setting(None, "Epochs that first train the last layer alone.", ge=0)
    head_steps: int | None = setting(
        None, "The same as a number of steps, in place of `head_epochs`.", ge=0
    )
    batch_size: int | None = setting(None, "Examples in each step.", ge=2)
    micro_batch_size: int | None = setting(
        None, "Examples in memory at once. Gradients are accumulated over the whole batch.", ge=2
    )
    optimiser: Literal["adamw", "sgd"] = setting("adamw", "AdamW, or SGD with Nesterov momentum.")
    learning_rate: float | None = setting(None, "The learning rate after the warm-up.", gt=0)
    head_learning_rate: float = setting(3e-3, "The rate while only the last layer trains.", gt=0)
    momentum: float = setting(0.9, "SGD's momentum, or AdamW's first beta.", ge=0, lt=1)
    weight_decay: float = setting(0.01, "Decay of weight matrices; biases have none.", ge=0)
    clip_norm: float | None = setting(None, "Longer gradients are scaled to this norm.", gt=0)
    warmup: float = setting(0.1, "The share of a phase in which the rate rises.", ge=0, le=1)
    warmup_steps: int | None = setting(None, "The warm-up in steps, in place of warmup.", ge=0)
    schedule: Literal["cosine", "step"] = setting(
        "cosine", "After the warm-up: a cosine to zero, or a cut every decay_steps."
    )
    decay_factor: float = setting(0.96, "What each cut multiplies the rate by.", gt=0, le=1)
    decay_steps: int = setting(600, "Steps between cuts of the step schedule.", ge=1)
    stochastic_depth: float = setting(
        0.0, "The chance that an example skips the deepest residual block.", ge=0, lt=1
    )
    label_smoothing: float = setting(0.0, "The amount of label smoothing.", ge=0, lt=1)
    last_blocks: int | None = setting(
        None, "Train only this many final blocks and the last layer; null trains all.", ge=0
    )

    def filled_from(self, usual: Self) -> Self:
        """Take from `usual` the nulls for which no one value suits every kind of network."""
        nulls = [name for name in _LEARNERS_OWN if getattr(self, name) is None]
        return replace(self, **{name: getattr(usual, name) for name in nulls})

    def smoke(self) -> Self:
        """Three small steps, which pass through each phase that the real run has."""
        head = bool(self.head_epochs if self.head_steps is None else self.head_steps)
        return replace(
            self,
            steps=3 - head,
            head_steps=int(head),
            warmup_steps=self.warmup_steps and 1,
            batch_size=4,
            micro_batch_size=self.micro_batch_size and 2,
        )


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


@dataclass(frozen=True)
class Augment:
    """Random changes to training images. Which ones keep the label depends on the data."""

    cutmix: float = setting(0.0, "CutMix's Beta parameter; 0 is off.", ge=0)
    mixup: float = setting(
        0.0, "MixUp's Beta parameter; 0 is off. If both are on, each batch gets one of them.", ge=0
    )
    brightness: float = setting(0.0, "The largest relative change of brightness.", ge=0, le=1)
    contrast: float = setting(0.0, "The largest relative change of contrast.", ge=0, le=1)
    flip_horizontal: bool = setting(False, "Mirror half of the images, left to right.")
    flip_vertical: bool = setting(False, "Mirror half of the images, top to bottom.")
    quarter_turns: bool = setting(False, "Turn each image by a multiple of 90 degrees.")
    shift: float = setting(0.0, "The largest shift, as a share of the side.", ge=0, le=0.5)
    scale: float = setting(0.0, "The largest relative zoom, in or out.", ge=0, lt=1)
    rotate: float = setting(0.0, "The largest rotation, in degrees.", ge=0, le=180)
    invert: float = setting(0.0, "The chance that an image becomes its negative.", ge=0, le=1)
