"""Small data sets of each kind, with three classes that any learner can tell apart."""

import io
from dataclasses import replace

import numpy as np
import pandas as pd
from PIL import Image

from adame.data.inputs import Features, Images, Texts
from adame.provenance.hashing import digest

CLASSES = 3


def _digests(items):
    return np.array([digest(item) for item in items], "S32")


def as_images(arrays):
    items = []
    for pixels in arrays:
        file = io.BytesIO()
        Image.fromarray(pixels).save(file, "PNG")
        items.append(file.getvalue())
    return Images(_digests(items), items)


def as_texts(items):
    return Texts(_digests(items), list(items))


def as_table(columns):
    frame = pd.DataFrame(columns)
    return Features(_digests(map(repr, frame.itertuples(index=False))), frame)


def take(inputs, rows):
    """The same rows as a data set of their own."""
    if isinstance(inputs, Features):
        return Features(inputs.digests[rows], inputs.frame.iloc[rows].reset_index(drop=True))
    return type(inputs)(inputs.digests[rows], [inputs.items[row] for row in rows])


def toy(kind, count=120, seed=0):
    """Inputs, labels and two domains."""
    random = np.random.default_rng(seed)
    labels = random.permutation(count) % CLASSES
    if kind == "row":
        parts = {"remark": _texts(labels, random), "photo": _images(labels, random)}
        return replace(_table(labels, random), parts=parts), labels, np.arange(count) % 2
    inputs = {"image": _images, "text": _texts, "table": _table}[kind](labels, random)
    return inputs, labels, np.arange(count) % 2


def _images(labels, random):
    items = []
    for label in labels:
        pixels = random.integers(0, 60, (24, 24, 3), np.uint8)
        pixels[8 * label : 8 * label + 8, :, label] += 180
        items.append(pixels)
    return as_images(items)


def _texts(labels, random):
    cues, fillers = ["zzzz", "quuq", "xoxo"], ["the", "a", "it", "was", "and", "then"]
    sentences = [
        " ".join(random.permutation([cues[label]] * 3 + [*random.choice(fillers, 1 + i % 7)]))
        for i, label in enumerate(labels)
    ]
    return as_texts(sentences)


def _table(labels, random):
    noise = random.normal(size=(3, len(labels)))
    colours = np.array(["red", "green", "blue"], object)[labels]
    colours[random.random(len(labels)) < 0.2] = np.nan
    return as_table(
        {
            "dose": 100 * (labels + 0.2 * noise[0]),
            "patchy": np.where(noise[1] > 1, np.nan, noise[2]),
            "colour": colours,
        }
    )
