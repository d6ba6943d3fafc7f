"""Small tasks that a network learns in a few dozen steps."""

import io
from dataclasses import replace

import numpy as np
from PIL import Image

from adame.data.inputs import Images, Texts
from adame.learners.base import Labels, Task, Workspace
from adame.learners.neural.networks import Cnn, Training
from adame.provenance.hashing import digest_bytes

CPU = Workspace(device="cpu")


def png(pixels):
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "PNG")
    return buffer.getvalue()


def images_of(items):
    return Images(np.array([digest_bytes(item) for item in items], "S32"), items)


def texts_of(items):
    return Texts(np.array([digest_bytes(ascii(item).encode()) for item in items], "S32"), items)


def bars(count=48, size=16):
    """Noise with an upright bar for class 0, and a level one for class 1."""
    random = np.random.default_rng(0)
    labels = np.arange(count) % 2
    items = []
    for label in labels:
        pixels = random.integers(0, 90, (size, size, 3), dtype=np.uint8)
        at = random.integers(2, size - 4)
        pixels[(slice(at, at + 3), slice(None)) if label else (slice(None), slice(at, at + 3))] = (
            250
        )
        items.append(png(pixels))
    return Task(images_of(items), np.arange(count), Labels(labels), outputs=2, seed=0)


def reviews(count=64):
    random = np.random.default_rng(0)
    labels = np.arange(count) % 2
    filler = ["the", "book", "film", "was", "and", "very", "plot", "it"]
    items = [
        " ".join(
            [*random.choice(filler, random.integers(2, 12)), *[("awful", "lovely")[label]] * 3]
        )
        for label in labels
    ]
    return Task(texts_of(items), np.arange(count), Labels(labels), outputs=2, seed=0)


def first_rows(task, count):
    return replace(task, rows=task.rows[:count], objective=Labels(task.objective.labels[:count]))


def small_cnn(**training):
    section = Training(**{"steps": 30, "batch_size": 16, "learning_rate": 0.01, **training})
    return Cnn(size=16, width=4, train=section, adapt=section)


def scores(model, task, workspace=CPU):
    return model.scores(task.inputs, np.arange(len(task.inputs)), workspace)


def weights(model):
    return {name: value.numpy().tobytes() for name, value in model.network.state_dict().items()}


class Stop(Exception):
    pass


def stop_at(step):
    def progress(done, total):
        if done == step:
            raise Stop

    return progress
