"""A stored model of every format. Fix the reader if these fail, never the archives.

Add one for a new format to `LEARNERS`, and run `python -m tests.learners.test_model_folders`.
"""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest

from adame.learners.base import Labels, Task, Workspace
from adame.learners.constant import Constant
from adame.learners.frozen.learner import Frozen
from adame.learners.kernels.learners import Hog, Patches
from adame.learners.last_layer import LastLayer
from adame.learners.model_folders import FORMATS, load_model, save_model
from adame.learners.neural.networks import Cnn
from adame.learners.plugins.custom import Custom
from adame.learners.plugins.scikit import Sklearn
from adame.learners.stumps import AdaBoost
from adame.learners.tabular.boosting import BoostedTrees
from adame.learners.tabular.conditioned import DomainColumn
from adame.learners.tabular.forest import Forest
from adame.learners.tabular.linear import Linear
from adame.learners.tabular.mlp import Mlp
from adame.learners.tfidf import Tfidf
from tests.learners.toy_tasks import CLASSES, toy

STORED = Path(__file__).with_name("stored")
ROWS = np.arange(120)
LEARNERS = {
    "network": ("image", Cnn(size=16, width=2, depth=1).smoke()),
    "frozen": ("image", Frozen(head="rbf", landmarks=4).smoke()),
    "hog": ("image", Hog(size=16, cells=2, landmarks=4)),
    "patches": ("image", Patches(size=16, filters=4, cells=2, landmarks=4)),
    "tfidf": ("text", Tfidf()),
    "whole-row": ("row", Tfidf(columns=True)),
    "linear": ("table", Linear()),
    "trees": ("table", None),  # only release 0.1 wrote it
    "lightgbm": ("table", BoostedTrees(rounds=4, extra_rounds=0)),
    "mlp": ("table", Mlp(width=8, steps=40)),
    "forest": ("table", Forest(trees=3)),
    "told": ("table", DomainColumn(ROWS % 2, 2)),
    "last-layer": ("table", LastLayer()),
    "stumps": ("table", AdaBoost(rounds=4)),
    "constant": ("table", Constant()),
    "sklearn": ("table", Sklearn()),
    "custom": ("table", Custom("tests.learners.outside.own:Doses", {})),
}


@pytest.mark.parametrize("name", FORMATS)
def test_a_stored_model_still_gives_its_scores(name, tmp_path):
    shutil.unpack_archive(STORED / f"{name}.zip", tmp_path)
    model = load_model(tmp_path / "model", tmp_path / "assets")
    assert model.format == name
    scores = model.scores(toy(LEARNERS[name][0])[0], ROWS, Workspace(device="cpu"))
    np.testing.assert_allclose(scores, np.load(tmp_path / "scores.npy"), rtol=1e-3, atol=1e-3)


def store(name, kind, learner):
    inputs, labels, _ = toy(kind)
    task, workspace = Task(inputs, ROWS, Labels(labels), CLASSES, seed=0), Workspace(device="cpu")
    start = Linear().fit(task, workspace).model if isinstance(learner, LastLayer) else None
    arguments = (Linear(), task, workspace) if name == "told" else (task, workspace, start)
    model = learner.fit(*arguments).model
    with TemporaryDirectory() as scratch:
        save_model(model, Path(scratch, "model"))
        model.bundle(Path(scratch, "assets"))
        np.save(Path(scratch, "scores.npy"), model.scores(inputs, ROWS, workspace))
        shutil.make_archive(str(STORED / name), "zip", scratch)


if __name__ == "__main__":
    for name, (kind, learner) in LEARNERS.items():
        if not (STORED / f"{name}.zip").exists():
            store(name, kind, learner)
