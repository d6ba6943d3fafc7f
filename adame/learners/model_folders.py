"""A trained model as a folder: the formats that it may hold, and how it is written and read."""

import shutil
from pathlib import Path
from pkgutil import resolve_name
from tempfile import TemporaryDirectory

from adame.errors import InputError
from adame.learners.base import Model
from adame.learners.heads.model import Featuriser, LinearModel
from adame.learners.heads.solver import Head
from adame.learners.model_files import read_arrays
from adame.provenance.hashing import digest_file, digest_files
from adame.provenance.storage import read_json, write_json

# A folder only picks from this list. Any other code that it names goes through `plugins.load`.
FORMATS = {
    "network": "neural.network_model:NetworkModel",
    "frozen": "frozen.model:FrozenFeatures",
    "hog": "kernels.descriptors:HogFeatures",
    "patches": "kernels.descriptors:PatchFeatures",
    "tfidf": "tfidf:Vocabulary",
    "whole-row": "tfidf:WholeRow",
    "linear": "tabular.table_features:TableFeatures",
    "trees": "tabular.tree_model:TreeModel",
    "forest": "tabular.tree_model:ForestModel",
    "lightgbm": "tabular.boosting:BoostedModel",
    "mlp": "tabular.mlp:MlpModel",
    "told": "tabular.conditioned:ConditionedModel",
    "last-layer": "last_layer:BaseFeatures",
    "stumps": "stumps:Questions",
    "constant": "constant:ConstantModel",
    "sklearn": "plugins.scikit_model:ScikitModel",
    "custom": "plugins.custom:CustomModel",
}


def save_model(model: Model, folder: Path) -> None:
    """Write the model's files, then `model.json` with its format and their hashes."""
    folder.mkdir(parents=True, exist_ok=True)
    # A folder of its own tells the model's files from any that the caller keeps beside them.
    with TemporaryDirectory(prefix=".partial-", dir=folder) as scratch:
        model.save(Path(scratch))
        files = digest_files(Path(scratch))
        for name in files:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(Path(scratch, name), folder / name)
    write_json(folder / "model.json", {"model": model.format, "files": files})


def load_model(folder: Path, assets: Path | None = None) -> Model:
    """Read what `save_model` wrote. `assets` is the folder that `Model.bundle` filled, if any."""
    manifest = read_json(folder / "model.json")
    name, files = manifest.get("model"), manifest.get("files")
    if not isinstance(name, str) or not isinstance(files, dict):
        raise _damaged(folder, "model.json names no model")
    if name not in FORMATS:
        raise InputError(
            f"{folder} holds a {name!r} model, which this release cannot read. Upgrade adame-ml."
        )
    for file, expected in files.items():
        if not (folder / file).is_file():
            raise _damaged(folder, f"{file} is missing")
        if digest_file(folder / file) != expected:
            raise _damaged(folder, f"{file} has changed since it was saved")
    stored_type = resolve_name(f"adame.learners.{FORMATS[name]}")
    try:
        model: Model = stored_type.load(folder, assets)
        if isinstance(model, Featuriser):
            return LinearModel(model, Head(**read_arrays(folder / "head.safetensors")))
        return model
    except InputError:
        raise
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise _damaged(folder, f"{type(error).__name__}: {error}") from error


def _damaged(folder: Path, cause: str) -> InputError:
    return InputError(f"The model in {folder} is damaged ({cause}). Restore it, or make it again.")
