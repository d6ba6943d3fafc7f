"""An export's wheel and requirements are enough to predict, and hold nothing that only trains."""

import pickle
import shutil
import sys
import zipfile
from importlib import metadata

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from adame import load
from adame.learners.frozen.learner import Frozen
from adame.learners.model_folders import FORMATS
from adame.learners.neural.network_model import _BODIES
from adame.learners.neural.networks import Attention, Encoder, Timm
from adame.learners.neural.table_learner import TableNetwork
from adame.learners.trunk.learner import Trunk
from adame.model import wheel
from adame.provenance.source import source_files
from tests.learners import test_model_folders
from tests.learners.toy_tasks import toy
from tests.projects import shell

TRAINING = {"torch", "timm", "transformers", "dvc", "wilds", "mlflow", "matplotlib"}


def only(libraries):
    """Python that hides every installed module that pip would not bring with these."""
    brought, pending = {"adame-ml"}, list(libraries)
    while pending:
        if (name := canonicalize_name(pending.pop())) not in brought:
            brought.add(name)
            needs = map(Requirement, metadata.requires(name) or ())
            pending += (x.name for x in needs if not x.marker or x.marker.evaluate({"extra": ""}))
    owners = metadata.packages_distributions().items()
    hidden = [top for top, names in owners if brought.isdisjoint(map(canonicalize_name, names))]
    return f"""
import sys
from importlib.machinery import PathFinder
find = PathFinder.find_spec
PathFinder.find_spec = lambda name, *rest: None if name in {hidden} else find(name, *rest)
"""


def test_the_wheel_and_the_listed_libraries_predict_alone(folder, shipped, tmp_path):
    *pins, ours = (folder / "requirements.txt").read_text().split()
    names = [Requirement(pin).name for pin in pins]
    assert TRAINING.isdisjoint(names) and "lightgbm" not in names
    install = ["-m", "pip", "install", "--no-index", "--no-deps", "--no-compile", "--target"]
    shell(folder, sys.executable, *install, tmp_path / "site", ours).ok()
    [found] = metadata.distributions(path=[str(tmp_path / "site")])
    assert found.version == wheel.release() and set(found.requires) <= set(names)
    packed = zipfile.ZipFile(folder / ours).namelist()
    assert set(source_files()) <= {name.replace("adame_stages/", "stages/") for name in packed}

    script = f"""{only(set(names) - {"mlflow-skinny"})}
import adame_stages.cli, adame.model.wheel
assert adame.__file__.startswith({str(tmp_path)!r})
for command in ("predict", "mixture"):
    assert adame_stages.cli.invoke([command, {str(folder)!r}, {str(shipped / "data.csv")!r}]) == 0
print(adame.model.wheel.write_wheel(__import__("pathlib").Path()))
"""
    ran = shell(tmp_path, sys.executable, "-c", script, env={"PYTHONPATH": "site"}).ok()
    # An install from the wheel makes the same wheel.
    assert (tmp_path / ran.out.split()[-1]).read_bytes() == (folder / ours).read_bytes()


def test_loading_takes_nothing_from_the_wheel(folder, shipped, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "model")
    shutil.rmtree(copy / "wheels")
    assert len(load(copy).predict(shipped / "data.csv")) == 500


OTHERS = {
    "timm": ("image", Timm(model="resnet10t").smoke(), {"timm"}),
    "table": ("table", TableNetwork().smoke(), set()),
    "attention": ("text", Attention().smoke(), set()),
    "encoder": ("text", Encoder().smoke(), {"transformers"}),
    "hub-images": ("image", Trunk().smoke(), {"transformers"}),
    "frozen-timm": ("image", Frozen(model="resnet10t").smoke(), {"timm"}),
    "frozen-text": ("text", Frozen().smoke(), {"transformers"}),
}


def test_each_body_of_a_network_is_tried_below():
    """A stored archive has the CNN, and outside code names its own libraries."""
    assert set(_BODIES) - {"cnn", "torch"} <= set(OTHERS)


@pytest.mark.slow
@pytest.mark.parametrize("name", [*sorted(set(FORMATS) - {"custom"}), *OTHERS])
def test_each_kind_of_model_scores_with_its_listed_libraries(name, tmp_path, monkeypatch):
    if name in OTHERS:
        monkeypatch.setattr(test_model_folders, "STORED", tmp_path)
        test_model_folders.store(name, *OTHERS[name][:2])
    shutil.unpack_archive(test_model_folders.STORED / f"{name}.zip", tmp_path)
    (tmp_path / "model").rename(tmp_path / "models")
    libraries = wheel.libraries(tmp_path)
    kind = {**test_model_folders.LEARNERS, **OTHERS}[name][0]
    if name in OTHERS:
        assert libraries & TRAINING == {"torch", *OTHERS[name][2]}
    elif kind != "image":
        assert TRAINING.isdisjoint(libraries)
    (tmp_path / "inputs").write_bytes(pickle.dumps(toy(kind)[0]))
    script = f"""{only(libraries)}
import pathlib, pickle, numpy
from adame.learners.base import Workspace
from adame.learners.model_folders import load_model
model = load_model(pathlib.Path("models"), pathlib.Path("assets"))
model.scores(pickle.load(open("inputs", "rb")), numpy.arange(9), Workspace(device="cpu"))
"""
    shell(tmp_path, sys.executable, "-c", script).ok()
