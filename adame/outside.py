"""Code from outside the package: `module:name` in a project's folder, or an entry point."""

import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, reduce
from importlib import import_module, invalidate_caches, metadata
from pathlib import Path
from typing import Any, Literal, TypeAlias

from adame.errors import AdameError, InputError

Group: TypeAlias = Literal["learners", "methods", "sources"]
"""A package registers its own under the entry point group `adame.learners`, and so on."""

TARGET = re.compile(r"[^\W\d][\w.]*:[^\W\d][\w.]*")

_folder: Path | None = None
_read: dict[Path, bytes] = {}
_refusing: ContextVar[Path | None] = ContextVar("refusing", default=None)


@cache
def registered(group: Group) -> dict[str, str]:
    """The `module:name` of each entry point, by its name."""
    return {one.name: one.value for one in metadata.entry_points(group=f"adame.{group}")}


def find(group: Group, name: str) -> str | None:
    """The `module:name` that a name in `params.yaml` stands for, if it is one of outside code."""
    return name if TARGET.fullmatch(name) else registered(group).get(name)


def folder() -> Path | None:
    return _folder


def use_folder(path: Path | None) -> None:
    """Let modules be found in `path`, after all installed ones, and as they are now on disk."""
    global _folder
    edited = any(not file.is_file() or _content(file) != was for file, was in _read.items())
    if path == _folder and not edited:
        return
    for name, module in list(sys.modules.items()):
        file = Path(getattr(module, "__dict__", {}).get("__file__") or "")
        if file in _read or (_folder and _is_module_of(_folder, name, file)):
            del sys.modules[name]
    if _folder is not None and str(_folder) in sys.path[1:]:
        sys.path.pop(len(sys.path) - 1 - sys.path[::-1].index(str(_folder)))
    _folder = path
    _read.clear()
    sys.path += [str(path)] if path else []
    invalidate_caches()


def read(file: Path) -> bytes:
    """Once, so that an edit during a long stage is not taken for the code that ran."""
    if file not in _read:
        _read[file] = _content(file)
    return _read[file]


def load(target: str) -> Any:
    """The object that `module:name` names."""
    check_allowed(target)
    module, _, name = target.partition(":")
    # Python would take cached bytecode for current after a second edit within one second.
    writing, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        with blamed(target):
            try:
                found = import_module(module)
            except ModuleNotFoundError as error:
                raise not_found(target, error.name or module) from None
    finally:
        sys.dont_write_bytecode = writing
    try:
        return reduce(getattr, name.split("."), found)
    except AttributeError:
        raise InputError(f"{target} names {name}, which {found.__file__} lacks.") from None


def not_found(target: str, module: str) -> InputError:
    return InputError(
        f"{target} needs the module {module}, which cannot be found. Put "
        f"{module.replace('.', '/')}.py in the project's folder, or install its package."
    )


@contextmanager
def blamed(target: str) -> Iterator[None]:
    """Turn a failure of outside code into one message, which says where it was raised."""
    try:
        yield
    except (AdameError, MemoryError, OSError):
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if Path(frame.filename) in _read] or frames
        where = "" if isinstance(error, SyntaxError) else f" at {own[-1].filename}:{own[-1].lineno}"
        raise AdameError(f"{target} failed{where}. {type(error).__name__}: {error}") from error


@contextmanager
def refused(model: Path) -> Iterator[None]:
    """While the exported `model` is read, anything in it that names code is an error."""
    token = _refusing.set(model)
    try:
        yield
    finally:
        _refusing.reset(token)


def check_allowed(what: str) -> None:
    if model := _refusing.get():
        raise InputError(
            f"The model in {model} needs outside code: {what}. If you trust its author, pass "
            "--trust-code, or trust_code=True in Python, or set ADAME_TRUST_CODE=1 for MLflow."
        )


def _content(file: Path) -> bytes:
    return file.read_bytes().replace(b"\r\n", b"\n")


def _is_module_of(root: Path, name: str, file: Path) -> bool:
    """The checkout is a project too, and its own packages are no outside code."""
    top = name.partition(".")[0]
    inside = file == root / f"{top}.py" or file.is_relative_to(root / top)
    return inside and top not in ("adame", "adame_stages")
