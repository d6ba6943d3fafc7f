"""The outside code that an exported model needs: carried in its folder, and run only if trusted."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from adame.errors import InputError
from adame.learners.model_folders import load_model
from adame.model.folder import ASSETS, CODE, MODELS
from adame.provenance import plugins
from adame.provenance.imports import OUTSIDE, current, follow


def carry_code(folder: Path) -> dict[str, Any]:
    """Copy in the source that loading the models runs, and name it for the manifest."""
    names: set[str] = set()
    with plugins.watched(names.add):
        for model in (folder / MODELS).iterdir():
            load_model(model, folder / ASSETS)
    code = follow(names)
    for name, content in code.outside.items():
        file = folder / CODE / name.removeprefix(OUTSIDE)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
    return {"names": sorted(names), "libraries": code.versions}


@contextmanager
def reading(folder: Path, manifest: Mapping[str, Any], trusted: bool) -> Iterator[None]:
    """For loading the folder's models. Unless `trusted`, all that names code is an error."""

    def check(name: str) -> None:
        if not trusted:
            raise InputError(
                f"The model in {folder} needs outside code: {name}. If you trust its author, pass "
                "--trust-code, or trust_code=True in Python, or set ADAME_TRUST_CODE=1 for MLflow."
            )

    def differing() -> list[str]:
        files = (Path(name) for name in manifest["files"] if name.startswith(f"{CODE}/"))
        names = {file.relative_to(CODE).as_posix(): folder / file for file in files}
        return [name for name in names if current(OUTSIDE + name) != names[name].read_bytes()]

    if names := manifest["code"]["names"]:
        check(", ".join(names))
        if differing():
            plugins.use_folder(folder / CODE, first=True)
        if other := differing():
            raise InputError(
                f"This process has imported another {other[0]} than the one in {folder / CODE}. "
                "Load the model in a new process."
            )
    with plugins.watched(check):
        yield
