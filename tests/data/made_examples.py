"""Examples for tests, made up or loaded."""

import subprocess
import sys

import numpy as np

from adame.data.examples import Examples
from adame.data.inputs import make_texts
from adame.data.sources.registry import DataParams, load_source


def quiet(what, done, total):
    pass


def load(root, smoke=False, **params):
    return load_source(DataParams(**params), root, smoke, quiet, root / "cache")


def make_examples(domains, labels, groups=None, splits=None, **fields):
    texts = [f"text {row}" for row in range(len(labels))]
    return Examples(
        inputs=make_texts(texts),
        labels=np.asarray(labels),
        domains=np.asarray(domains),
        groups=np.arange(len(texts)) if groups is None else np.asarray(groups),
        splits=np.array([""] * len(texts) if splits is None else splits),
        class_names=tuple(f"c{label}" for label in range(max(labels) + 1)),
        domain_names=tuple(f"d{domain}" for domain in range(max(domains) + 1)),
        **fields,
    )


def modules_after(code):
    """The top-level modules that a fresh interpreter has imported once it has run `code`."""
    script = f"{code}\nimport sys; print(*(name for name in sys.modules if sys.modules[name]))"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return {name.partition(".")[0] for name in done.stdout.split()}
