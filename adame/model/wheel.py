"""What an exported model installs: our wheel, made from the running source, and its libraries."""

import base64
import hashlib
from collections.abc import Iterable, Mapping
from importlib import metadata
from pathlib import Path

from adame.model.folder import ASSETS, MODELS
from adame.provenance.source import PACKAGES, source_contents, source_hash
from adame.provenance.storage import read_json, write_zip

_ALWAYS = (
    *("filelock", "joblib", "numpy", "pandas", "safetensors", "scipy", "threadpoolctl"),
    *("chardet", "clevercsv", "openpyxl", "pillow", "pyarrow", "python-calamine"),  # for inputs
    *("rich", "typer"),  # for `adame predict`
)
_FOR_FORMAT = {
    "lightgbm": ["lightgbm"],
    "sklearn": ["scikit-learn", "skops"],
    **{name: ["scikit-learn"] for name in ("tfidf", "whole-row", "stumps")},
    **{name: ["torch"] for name in ("network", "frozen")},
}
_FOR_BODY = {
    "timm": ["timm", "torchvision"],
    **{name: ["tokenizers", "transformers"] for name in ("encoder", "hub-images")},
}


def libraries(folder: Path) -> set[str]:
    """The distributions that predicting with the folder's models imports."""
    needed = set(_ALWAYS)
    for file in (folder / MODELS).rglob("model.json"):
        needed.update(_FOR_FORMAT.get(name := read_json(file)["model"], ()))
        if name == "network":
            needed.update(_FOR_BODY.get(read_json(file.with_name("network.json"))["kind"], ()))
    for encoder in (folder / ASSETS).glob("encoder-*"):
        needed.update(_FOR_BODY["timm" if any(encoder.glob("headless.*")) else "encoder"])
    return needed


def installed(names: Iterable[str]) -> dict[str, str]:
    """Their versions, less a build such as `+cpu`, which an ordinary index lacks."""
    return {name: metadata.version(name).partition("+")[0] for name in names}


def release() -> str:
    """With the source's hash, or pip and MLflow would reuse the install of an earlier export."""
    return f"{installed(['adame-ml'])['adame-ml']}+s{source_hash()[:12]}"


def write_wheel(folder: Path, plugins: Mapping[str, Mapping[str, str]] = {}) -> Path:
    """It needs no checkout, build tool or network, and asks for no library that only trains.

    `plugins` adds entry points: for a group such as `methods`, each name's `module:name`.
    """
    ours, name = metadata.distribution("adame-ml"), f"adame_ml-{release()}"
    fields = [
        "Metadata-Version: 2.1",
        "Name: adame-ml",
        f"Version: {release()}",
        *(f"{key}: {ours.metadata[key]}" for key in ("Summary", "Requires-Python")),
        *(f"Requires-Dist: {library}" for library in _ALWAYS),
    ]
    about = {
        "METADATA": "\n".join(fields) + "\n",
        "WHEEL": "Wheel-Version: 1.0\nGenerator: adame\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        **{file: ours.read_text(file) or "" for file in ("entry_points.txt", "licenses/LICENSE")},
    }
    for group, points in plugins.items():
        about["entry_points.txt"] += f"\n[adame.{group}]\n"
        about["entry_points.txt"] += "".join(f"{key} = {code}\n" for key, code in points.items())
    files = {}
    for path, content in source_contents().items():
        top, _, rest = path.partition("/")
        files[f"{PACKAGES[top]}/{rest}"] = content
    files |= {f"{name}.dist-info/{file}": text.encode() for file, text in about.items()}
    record = f"{name}.dist-info/RECORD"
    lines = [f"{path},sha256={_sum(content)},{len(content)}\n" for path, content in files.items()]
    wheel = folder / f"{name}-py3-none-any.whl"
    write_zip(wheel, files | {record: "".join([*lines, f"{record},,\n"]).encode()})
    return wheel


def _sum(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
