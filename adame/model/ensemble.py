"""An ensemble's part of the manifest, with its models in the folder: written, and read back."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from adame.core.arrays import Floats, Ints
from adame.data.inputs import Inputs
from adame.jobs.job import Kept
from adame.learners.base import Workspace
from adame.learners.heads.model import LinearModel
from adame.learners.model_folders import load_model, save_model
from adame.learners.sharing import shared
from adame.methods.ensemble import Ensemble, Gate
from adame.methods.members import Member, view_of_block
from adame.methods.saving import describe, describe_gate, restore, restore_gate
from adame.model.folder import ASSETS, MODELS, model_files
from adame.provenance.hashing import digest
from adame.provenance.storage import read_json

# Equal featurisers are kept once: a vocabulary is large, and a kernel is slow to prepare.
_FEATURISERS: WeakValueDictionary[tuple[Path, str], Any] = WeakValueDictionary()


class Writer:
    """Copies each model once. A hard link would let an edit there damage the project."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._numbers: dict[str, int] = {}
        (folder / ASSETS).mkdir()

    def ensemble(self, ensemble: Ensemble) -> dict[str, Any]:
        return describe(replace(ensemble.pruned(), halves=()), self.member)

    def gate(self, gate: Gate | None) -> dict[str, Any] | None:
        return describe_gate(gate, self.member)

    def member(self, member: Member) -> dict[str, Any]:
        for trained in member.models:
            if trained.key not in self._numbers:
                number = self._numbers[trained.key] = len(self._numbers)
                copy = self._folder / MODELS / str(number)
                trained.load().bundle(self._folder / ASSETS)
                if isinstance(trained, Kept):
                    save_model(trained.model, copy)
                else:
                    shutil.copytree(trained.folder, copy, copy_function=shutil.copyfile)
        models = [self._numbers[trained.key] for trained in member.models]
        return {
            "name": member.name,
            "clip": member.clip,
            "outputs": member.outputs,
            "models": models,
            "view": member.view and member.view.block,
        }


class Reader:
    """Loads each model once."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._models: dict[int, Kept] = {}

    def ensemble(self, entry: Mapping[str, Any]) -> Ensemble:
        return restore(entry, self.member)

    def gate(self, entry: Mapping[str, Any] | None) -> Gate | None:
        return restore_gate(entry, self.member)

    def member(self, entry: Mapping[str, Any]) -> Member:
        for number in set(entry["models"]) - set(self._models):
            self._models[number] = Kept.of(self._sharing(number))
        models = [self._models[number] for number in entry["models"]]
        member = Member.unscored(entry["name"], models, entry["clip"], entry["outputs"])
        return replace(member, view=view_of_block(entry["view"]))

    def _sharing(self, number: int) -> Any:
        with model_files(self._folder, number) as path:
            model = load_model(path, self._folder / ASSETS)
            files = read_json(path / "model.json")["files"]
        if not isinstance(model, LinearModel):
            return model
        key = digest(model.format, {**files, "head.safetensors": None})
        featuriser = _FEATURISERS.setdefault((self._folder, key), model.featuriser)
        return SharedFeatures(replace(model, featuriser=featuriser), key)


@dataclass(frozen=True, eq=False)
class SharedFeatures:
    """A linear model that computes its features once with all that have the same featuriser."""

    model: LinearModel
    featuriser: str

    def scores(self, inputs: Inputs, rows: Ints, workspace: Workspace) -> Floats:
        features = partial(self.model.features, inputs, rows, workspace)
        return self.model.head.apply(shared(workspace, self.featuriser, rows, features))
