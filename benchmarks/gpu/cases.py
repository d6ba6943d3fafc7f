"""Every neural learner and objective, each on a small task that it learns in a few dozen steps."""

import io
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from PIL import Image
from torch import nn

from adame.data.inputs import Images, make_texts
from adame.learners.base import Fit, GateLoss, Labels, Task, Teacher, Values, Workspace, WorstDomain
from adame.learners.frozen.learner import Frozen
from adame.learners.neural.networks import Attention, Augment, Cnn, Encoder, Timm, Training
from adame.learners.plugins.module import Torch
from adame.learners.trunk.branches import Branches
from adame.learners.trunk.learner import Trunk
from adame.provenance.hashing import digest_bytes

ROWS = 48
LABELS, DOMAINS = np.arange(ROWS) % 2, np.arange(ROWS) // 24
EVERY_AUGMENTATION = Augment(1.0, 0.2, 0.2, 0.2, True, True, True, 0.1, 0.1, 10, 0.05)


@dataclass(frozen=True)
class Case:
    learner: Any
    task: Task
    precision: str = "auto"
    needs: str = "timm"
    """A package without which it is skipped."""

    def fit(self, workspace: Workspace) -> Fit:
        """A trunk also gets its experts and Q. The losses stay the trunk's."""
        fit: Fit = self.learner.fit(self.task, workspace)
        if isinstance(self.learner, Trunk):
            whole = Branches(DOMAINS, 2, 0.0).fit(self.learner, self.task, workspace, fit.model)
            return replace(fit, model=whole.model)
        return fit


def cases(steps: int) -> dict[str, Case]:
    images, texts = _images(), _texts()
    head = -(-steps // 10)
    train = Training(head_steps=head, steps=steps, batch_size=16, learning_rate=2e-3)
    tuned: Any = {
        "pretrained": False,
        "train": train,
        "adapt": replace(train, head_steps=0, steps=head),
    }
    cnn = Cnn(size=32, width=8, train=replace(train, learning_rate=1e-2))
    parts = replace(cnn.train, micro_batch_size=8, stochastic_depth=0.1, clip_norm=1.0)
    varied = replace(cnn, train=parts, augment=EVERY_AUGMENTATION)
    sure = 4 * np.eye(2)

    def aiming(objective: Any, outputs: int = 2) -> Task:
        return replace(images, objective=objective, outputs=outputs)

    def from_hub(learner: Any, task: Task) -> Case:
        return Case(learner, task, needs="transformers")

    return {
        "cnn in fp16": Case(varied, images, "fp16"),
        "cnn by sgd in fp32": Case(
            replace(cnn, train=replace(parts, optimiser="sgd")), images, "fp32"
        ),
        "group-dro": Case(varied, aiming(WorstDomain(LABELS, DOMAINS, 0.01))),
        "gate": Case(
            cnn, aiming(GateLoss(sure[LABELS], np.tile(sure, (ROWS, 1, 1)), LABELS, 0.5, 1))
        ),
        "student": Case(cnn, aiming(Teacher(0.05 + 0.9 * np.eye(2)[LABELS]))),
        "regression": Case(cnn, aiming(Values(2.0 * LABELS - 1, absolute=False), outputs=1)),
        "timm": Case(Timm(model="test_nfnet", size=32, **tuned), images),
        "attention": Case(Attention(train=cnn.train), texts),
        "torch": Case(Torch(model=f"{__name__}:own_module", train=train), images),
        "frozen": Case(Frozen(model="test_resnet", pretrained=False, size=32), images),
        "trunk": Case(Trunk(model="test_resnet", size=32, **tuned), images),
        "encoder": from_hub(Encoder(**tuned), texts),
        "frozen text": from_hub(Frozen(pretrained=False), texts),
        "frozen dinov2": from_hub(Frozen(pretrained=False, size=32), images),
        "trunk of text": from_hub(Trunk(**tuned), texts),
        "trunk of dinov2": from_hub(Trunk(size=32, **tuned), images),
    }


def own_module(outputs: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(3, 4, 4, 4), nn.ReLU(), nn.Flatten(), nn.LazyLinear(outputs))


def _images() -> Task:
    """Noise with a red square or a blue one, which no augmentation confuses."""
    random, items = np.random.default_rng(0), []
    for label in LABELS:
        pixels, file = random.integers(0, 90, (32, 32, 3), np.uint8), io.BytesIO()
        top, left = random.integers(16, size=2)
        pixels[top : top + 16, left : left + 16, 2 * label] = 250
        Image.fromarray(pixels).save(file, "PNG")
        items.append(file.getvalue())
    inputs = Images(np.array([digest_bytes(item) for item in items], "S32"), items)
    return Task(inputs, np.arange(ROWS), Labels(LABELS), outputs=2, seed=0)


def _texts() -> Task:
    random, filler = np.random.default_rng(0), ["the", "book", "film", "was", "and", "very"]
    verdicts = [" awful" * 4, " lovely" * 4]
    items = [" ".join(random.choice(filler, random.integers(2, 9))) + verdicts[y] for y in LABELS]
    return Task(make_texts(items), np.arange(ROWS), Labels(LABELS), outputs=2, seed=0)
