"""The one training loop, for members, Q, the gate and any loss that is written on its hook.

The rate, the batch and every random number of a step follow from the seed and the step's number.
So the step that a checkpoint holds is also its schedule, its data order and its random state.
"""

from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from adame.core.arrays import Ints
from adame.errors import TrainingError
from adame.learners.base import BatchLoss, Fit, GateLoss, Task, Workspace
from adame.learners.neural.architecture import Body, Network, Undrawn, as_input
from adame.learners.neural.device import (
    check_gpu,
    explain_memory,
    pick_compute,
    pick_device,
    reseed,
    seeded,
)
from adame.learners.neural.network_model import NetworkModel
from adame.learners.neural.pixels import read_ahead
from adame.learners.neural.training import cost
from adame.learners.neural.training.augment import Mix, mix, vary
from adame.learners.neural.training.batches import Batches, micro_batches
from adame.learners.neural.training.checkpoint import Checkpoint
from adame.learners.neural.training.held_out import HeldOutCurve, without_held_rows
from adame.learners.neural.training.hook import Hook
from adame.learners.neural.training.losses import as_batch_loss, row_loss
from adame.learners.neural.training.params import (
    Augment,
    Phase,
    Training,
    learning_rate,
    plan_phases,
)
from adame.provenance.hashing import digest

_LOSS_POINTS = 200
_SAMPLE_ROWS = 128  # for the norm of the features
_CHECK_EVERY = {"cpu": 1, "cuda": 32}  # reading a loss makes the host wait for the GPU


class Trainable(Protocol):
    """What the loop needs of a learner. It may also have the section `augment`."""

    train: Training
    adapt: Training

    def build(self, task: Task) -> Body: ...


def fit_network(
    learner: Trainable, task: Task, workspace: Workspace, start: NetworkModel | None
) -> Fit:
    """Train a new network, or a copy of `start`."""
    training = learner.train if start is None else learner.adapt
    augment = getattr(learner, "augment", Augment())
    check_gpu(workspace.device)
    device = pick_device(workspace.device)
    if isinstance(task.objective, GateLoss):  # The experts' scores are those of unmixed images.
        augment = replace(augment, cutmix=0.0, mixup=0.0)
    at_once = training.micro_batch_size or training.batch_size or 2
    advice = (
        f"Set the learner's micro_batch_size below {at_once}, which keeps the batch size."
        if at_once > 2
        else "Lower the learner's size or max_tokens, or choose a smaller model."
    )
    whole, task = task, without_held_rows(task)
    with seeded(device, task.seed), explain_memory(advice), torch.enable_grad():
        if start is None:
            model = NetworkModel(Network(_new_body(learner, task), task.outputs), drift=0.0)
        else:
            model = _copy(start, training, task.outputs)
        before = cost.matrices(model.network.body)
        run = _TrainingRun(model, training, augment, whole, workspace)
        try:
            flops = run.train()
        except torch._dynamo.exc.ShortenTraceback as error:  # what every compiler raises
            why = str(error).strip().partition("\n")[0]
            raise TrainingError(f"torch.compile failed: {why}. Unset ADAME_COMPILE.") from error
        finally:
            if run.checkpoint:
                run.checkpoint.close()
    curves = run.held_out.choose() if run.held_out else {}
    model = replace(model, drift=model.drift + cost.drift(before, cost.matrices(run.network.body)))
    sample = task.rows[:: -(-len(task.rows) // _SAMPLE_ROWS)]
    features = model.features(task.inputs, sample, workspace)
    capacity = cost.capacity(model.network.head, features, model.drift)
    if not np.isfinite(capacity):
        raise _diverged(run.step)
    return Fit(model, capacity, flops, run.curve(), run.compute.notes(), curves)


def _new_body(learner: Trainable, task: Task) -> Body:
    """Learners know only the objectives of single rows."""
    if isinstance(task.objective, BatchLoss):
        task = replace(task, objective=task.objective.plain)
    return learner.build(task)


def _copy(start: NetworkModel, training: Training, outputs: int) -> NetworkModel:
    """Its last layer is kept if it has that many outputs."""
    old = start.network.body
    with Undrawn():
        body = type(old)(stochastic_depth=training.stochastic_depth, **old.settings)
    body.load_state_dict(old.state_dict())
    network = Network(body, outputs)
    if start.network.head.out_features == outputs:
        network.head.load_state_dict(start.network.head.state_dict())
    return replace(start, network=network)


class _TrainingRun:
    def __init__(
        self,
        model: NetworkModel,
        training: Training,
        augment: Augment,
        whole: Task,
        workspace: Workspace,
    ) -> None:
        task = without_held_rows(whole)
        self.training, self.augment, self.task = training, augment, task
        self.progress = workspace.progress
        self.batches = Batches(task, training.batch_size or 2)
        self.phases = plan_phases(training, self.batches.steps_per_epoch, task.effort)
        self.total = sum(phase.steps for phase in self.phases)
        self.read = model.network.body.reader(task.inputs, workspace, training=True)
        self.row_loss = row_loss(task.objective, training.label_smoothing)
        self.device = pick_device(workspace.device)
        self.compute = pick_compute(model.network, self.device)
        self.checkpoint = None
        if workspace.checkpoint is not None:
            what = (whole.inputs.digest, whole.rows, whole.objective, whole.weights, whole.seed)
            how = (model.drift, training, augment, self.phases, task.outputs)
            key = digest(what, how, model.network.body.settings)
            self.checkpoint = Checkpoint(workspace.checkpoint, key)

        self.network = model.network
        self.network.to(self.device, memory_format=self.compute.layout)  # type: ignore[call-overload]
        self.forward = self.compute.compiled(self.network)
        self.hook = self.held_out = None
        if objective := as_batch_loss(task.objective):
            self.hook = Hook(objective)
            self.with_features = self.compute.compiled(self.network.with_features)
        if len(task.rows) < len(whole.rows):
            length = self.batches.steps_per_epoch, self.total
            self.held_out = HeldOutCurve(whole, self.network, workspace, *length)
        self.scaler = torch.GradScaler(self.device.type, enabled=self.compute.precision == "fp16")
        self.losses = torch.zeros(self.total, device=self.device)
        self.step = 0

    def train(self) -> float:
        """Take the steps that are left. Returns the arithmetic of all steps, resumed ones too."""
        resumed, saved_optimiser = self._resume()
        self.progress(self.step, self.total)
        flops = 0.0
        sample = as_input(self.read(self.task.rows[self.batches.at(0)]), self.device)
        # Images all cost the same. Texts cost what the longest in their batch does.
        sample = sample[:2] if sample.is_floating_point() else sample[self._parts()[0]]
        for phase in self.phases:
            self.network.unfreeze(phase.last_blocks)
            flops += cost.flops_per_row(self.network, sample) * self.batches.size * phase.steps
            self.network.unfreeze(phase.last_blocks)
            optimiser = _optimiser(self.network, self.training)
            if phase.first < resumed < phase.end:
                optimiser.load_state_dict(saved_optimiser)
            self._train_phase(phase, optimiser)
        self._check(0)
        if self.checkpoint:
            self.checkpoint.wait()
        return flops

    def curve(self) -> tuple[tuple[int, float], ...]:
        """The mean loss in each of up to 200 windows, at the window's last step."""
        losses = self.losses.cpu().numpy()
        windows = np.array_split(np.arange(self.total), _LOSS_POINTS)
        return tuple((int(w[-1]) + 1, float(losses[w].mean())) for w in windows if len(w))

    def _train_phase(self, phase: Phase, optimiser: torch.optim.Optimizer) -> None:
        rows = (self.task.rows[self.batches.at(step)] for step in range(self.step, phase.end))
        every = _CHECK_EVERY[self.device.type]
        free = [weight for group in optimiser.param_groups for weight in group["params"]]
        with closing(read_ahead(self.read, rows)) as batches:
            for batch in batches:
                self.losses[self.step] = self._backward(batch)
                for group in optimiser.param_groups:
                    group["lr"] = learning_rate(self.training, phase, self.step)
                if self.training.clip_norm is not None:
                    self.scaler.unscale_(optimiser)
                    nn.utils.clip_grad_norm_(free, self.training.clip_norm)
                self.scaler.step(optimiser)
                self.scaler.update()
                optimiser.zero_grad()
                self.step += 1
                if self.step % every == 0:
                    self._check(self.step - every)
                if self.held_out and self.held_out.due(self.step):
                    self.held_out.measure(self.step, self.compute, self._parts()[0].stop)
                    self.network.unfreeze(phase.last_blocks)
                if self.checkpoint is not None and self.checkpoint.due():
                    self._check(0)
                    self.checkpoint.write(self._state(optimiser))
                self.progress(self.step, self.total)

    def _backward(self, raw: NDArray[Any]) -> Tensor:
        """Add up the gradient of this step's batch, part by part. Returns its loss."""
        random = np.random.default_rng([self.task.seed, self.step, 0, 2])
        reseed(self.device, seed := int(random.integers(1 << 62)))
        batch = self.batches.at(self.step)
        inputs, mixed = as_input(raw, self.device), None
        if inputs.ndim == 4:
            inputs = vary(inputs, self.augment, random)
            inputs, mixed = mix(inputs, self.batches.groups[batch], self.augment, random)
            inputs = inputs.contiguous(memory_format=self.compute.layout)
        if self.hook:
            return self._backward_whole(self.hook, inputs, batch, mixed, seed)
        losses = []
        for part in self._parts():
            with self.compute.forward():
                logits = self.forward(inputs[part])
            loss = self._row_losses(batch, mixed, part, logits).sum() / len(batch)
            self.scaler.scale(loss).backward()
            losses.append(loss.detach())
        return torch.stack(losses).sum()

    def _backward_whole(
        self, hook: Hook, inputs: Tensor, batch: Ints, mixed: Mix | None, seed: int
    ) -> Tensor:
        """The hook sees the whole batch, also when only a part of it fits in memory.

        Then each part runs twice, with the same random numbers: once for the hook, and once to
        take the hook's gradient back through the network (Gao et al. 2021).
        """

        def outputs(part: slice) -> tuple[Tensor, Tensor]:
            with self.compute.forward():
                features, logits = self.with_features(inputs[part])
            return features, logits

        def backward(features: Tensor, logits: Tensor) -> Tensor:
            losses_of = partial(self._row_losses, batch, mixed, slice(None))
            loss = hook(batch, features, logits, losses_of, self.step, self.total)
            self.scaler.scale(loss).backward()
            return loss.detach()

        if len(parts := self._parts()) == 1:
            return backward(*outputs(parts[0]))
        statistics = [(buffer, buffer.clone()) for buffer in self.network.buffers()]
        with torch.no_grad():
            first = zip(*map(outputs, parts), strict=True)
            leaves = [torch.cat(pieces).requires_grad_() for pieces in first]
            for buffer, before in statistics:  # batch norm is to count each row once
                buffer.copy_(before)
        loss = backward(*leaves)
        reseed(self.device, seed)
        for part in parts:
            pairs = zip(outputs(part), leaves, strict=True)
            terms = [(new * old.grad[part]).sum() for new, old in pairs if old.grad is not None]
            if (total := torch.stack(terms).sum()).requires_grad:  # frozen features have none
                total.backward()
        return loss

    def _row_losses(self, batch: Ints, mixed: Mix | None, part: slice, logits: Tensor) -> Tensor:
        losses = self.row_loss(logits, batch[part])
        if mixed is None:
            return losses
        return self.row_loss(logits, batch[mixed.partners[part]]).lerp(losses, mixed.share)

    def _parts(self) -> list[slice]:
        return micro_batches(self.batches.size, self.training.micro_batch_size)

    def _check(self, first: int) -> None:
        finite = np.isfinite(self.losses[first : self.step].cpu().numpy())
        if not finite.all():
            raise _diverged(first + int(finite.argmin()) + 1)

    def _state(self, optimiser: torch.optim.Optimizer) -> dict[str, Any]:
        return {
            "step": self.step,
            "network": self.network.state_dict(),
            "optimiser": optimiser.state_dict(),
            "scaler": self.scaler.state_dict(),
            "hook": self.hook and self.hook.state,
            "held_out": self.held_out and self.held_out.state,
            "losses": self.losses,
        }

    def _resume(self) -> tuple[int, dict[str, Any]]:
        """Restore all but the optimiser, whose state is returned with the step that it is for."""
        state = self.checkpoint.read() if self.checkpoint else None
        if state is None:
            return 0, {}
        self.step = state["step"]
        self.network.load_state_dict(state["network"])
        self.losses.copy_(state["losses"])
        if state["scaler"]:
            self.scaler.load_state_dict(state["scaler"])
        if self.hook:
            self.hook.state = tree_map_only(Tensor, lambda x: x.to(self.device), state["hook"])
        if self.held_out:
            self.held_out.state = state["held_out"]
        # Fused optimisers need moments laid out as their weights are, on whatever device resumes.
        for moments in state["optimiser"]["state"].values():
            for name, moment in moments.items():
                if moment is not None and moment.ndim == 4:
                    moments[name] = moment.to(memory_format=self.compute.layout)
        return self.step, state["optimiser"]


def _optimiser(network: Network, training: Training) -> torch.optim.Optimizer:
    free = [weight for weight in network.parameters() if weight.requires_grad]
    groups = [
        {"params": [w for w in free if w.ndim > 1], "weight_decay": training.weight_decay},
        {"params": [w for w in free if w.ndim <= 1], "weight_decay": 0.0},
    ]
    momentum = training.momentum
    if training.optimiser == "sgd":
        return torch.optim.SGD(groups, momentum=momentum, nesterov=momentum > 0, foreach=True)
    return torch.optim.AdamW(groups, betas=(momentum, 0.999), fused=True)


def _diverged(step: int) -> TrainingError:
    return TrainingError(
        f"The loss diverged: it is not finite at step {step}. "
        "Lower the learning_rate, or set clip_norm."
    )
