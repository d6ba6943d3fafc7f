"""An export leaves its machine, so it names none of that machine's folders or users."""

import re
from collections.abc import Mapping
from pathlib import Path, PureWindowsPath
from typing import Any

from adame.model.folder import ASSETS, MODELS
from adame.provenance.hashing import digest_file
from adame.provenance.storage import read_json, write_json

USER_TAG = "mlflow.user"
OUTSIDE_PATH = re.compile(r"file:/|[/\\]|[A-Za-z]:[/\\]|(~[\w.-]*|\.\.)[/\\]")
_USER_IN_ADDRESS = re.compile(r"(?<=://)[^\s/]*@")


def anonymous(content: Any) -> Any:
    """JSON `content` without user names, and with each path outside the project cut to its name."""
    if isinstance(content, Mapping):
        return {anonymous(key): anonymous(v) for key, v in content.items() if key != USER_TAG}
    if isinstance(content, list | tuple):
        return [anonymous(value) for value in content]
    if isinstance(content, str) and OUTSIDE_PATH.match(content):
        return PureWindowsPath(content).name  # it splits at both kinds of slash
    return _USER_IN_ADDRESS.sub("", content) if isinstance(content, str) else content


def hide_encoder_paths(folder: Path) -> None:
    """A frozen encoder may come from a local folder. The export has a copy, so needs no path."""
    listings = sorted((folder / MODELS).rglob("model.json"), key=lambda file: -len(file.parts))
    frozen = [file.parent for file in listings if read_json(file)["model"] == "frozen"]
    if not [model for model in frozen if _hide_encoder_path(model, folder / ASSETS)]:
        return
    for file in listings:  # innermost first, since a model that wraps another lists its files
        listed = read_json(file)
        hashes = {name: digest_file(file.parent / name) for name in listed["files"]}
        write_json(file, {**listed, "files": hashes})


def _hide_encoder_path(model: Path, assets: Path) -> bool:
    """Returns whether the model's files have changed."""
    from adame.learners.frozen.model import encoder_folder
    from adame.learners.pretrained import EncoderSpec

    stored = read_json(model / "encoder.json")
    spec = stored["encoder"]
    if (name := anonymous(spec["model"])) == spec["model"] and not Path(name).is_dir():
        return False
    hidden = {**spec, "model": f"./{name}"}  # a name with no slash would be taken for timm's
    write_json(model / "encoder.json", {**stored, "encoder": hidden})
    old, new = (encoder_folder(EncoderSpec(**fields), assets) for fields in (spec, hidden))
    if not new.exists():  # all the models on one encoder share its folder
        old.rename(new)
    return True
