"""Estimators on disk, through skops: no pickle, and no type is built that was not allowed."""

import io
import json
import re
import zipfile
from itertools import filterfalse
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from skops import io as skops
from skops.io.exceptions import UnsupportedTypeException

from adame.errors import InputError
from adame.provenance import plugins

_FILE, _SCHEMA = "estimator.skops", "schema.json"
_HARMLESS = ("numpy.dtype",)


def save(estimator: Any, folder: Path) -> None:
    """skops numbers objects by their address. Counting them makes equal models equal bytes."""
    numbers: dict[str, int] = {}

    def counted(name: str) -> str:
        return str(numbers.setdefault(name, len(numbers) + 1))

    def renamed(file: str) -> str:
        return file if file == _SCHEMA else counted(Path(file).stem) + Path(file).suffix

    with (
        zipfile.ZipFile(io.BytesIO(_dumps(estimator))) as given,
        zipfile.ZipFile(folder / _FILE, "w") as archive,
    ):
        schema = json.dumps(json.loads(given.read(_SCHEMA)))
        schema = re.sub(r'(?<="__id__": )\d+', lambda found: counted(found[0]), schema)
        schema = re.sub(r'(?<="file": ")[\w-]+\.\w+', lambda found: renamed(found[0]), schema)
        for name in given.namelist():
            content = schema if name == _SCHEMA else given.read(name)
            archive.writestr(zipfile.ZipInfo(renamed(name)), content, zipfile.ZIP_DEFLATED)


def load(folder: Path) -> Any:
    content = (folder / _FILE).read_bytes()
    types = skops.get_untrusted_types(data=content)
    for name in filterfalse(_is_harmless, types):
        plugins.load(":".join(name.rsplit(".", 1)))
    return skops.loads(content, trusted=types)


def _is_harmless(name: str) -> bool:
    """scikit-learn's own classes hold numbers. Its functions, and what it imports, may do more."""
    if name.startswith("sklearn.") and ".externals." not in name:
        found = resolve_name(name)
        return isinstance(found, type) and f"{found.__module__}.{found.__name__}" == name
    return name in _HARMLESS


def _dumps(estimator: Any) -> bytes:
    try:
        content: bytes = skops.dumps(estimator)
    except (UnsupportedTypeException, TypeError) as error:
        raise InputError(f"{estimator!r} cannot be saved: {error}") from None
    if re.search(rb'"(<lambda>|__main__)"', content):
        raise InputError(
            f"{estimator!r} holds a lambda, or something from the running script, which cannot be "
            "found again when the model is loaded. Define it in a module, and import it."
        )
    return content
