"""Plugins, which are users' code: `module:name` in a project's folder, or an entry point."""

import re
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib import invalidate_caches, metadata
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from adame.errors import AdameError, InputError

TARGET = re.compile(r"[^\W\d][\w.]*:[^\W\d][\w.]*")

folder: Path | None = None
"""Where modules that are not installed lie. Set it with `use_folder`."""
_on_path: list[str] = []
_read: dict[Path, bytes] = {}
_watcher: ContextVar[Callable[[str], None]] = ContextVar("watcher", default=lambda target: None)


@cache
def registered(group: str) -> dict[str, str]:
    """The `module:name` of each entry point in `adame.learners`, `.methods` or `.sources`."""
    return {point.name: point.value for point in metadata.entry_points(group=f"adame.{group}")}


def find(group: str, name: str) -> str | None:
    """The `module:name` that a name in `params.yaml` stands for, if it is a plugin's."""
    return name if TARGET.fullmatch(name) else registered(group).get(name)


def use_folder(path: Path | None, first: bool = False) -> None:
    """Find modules in `path` as they are now on disk: after installed ones, unless `first`."""
    global folder
    edited = any(not file.is_file() or _content(file) != was for file, was in list(_read.items()))
    if path == folder and not edited:
        return
    # A worker outlives edits and projects, and two exports may each have a module of one name.
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__") or ""
        top = name.partition(".")[0]
        inside = file.startswith(tuple(str(Path(root, top)) for root in _on_path))
        if (inside and top != "adame") or (edited and Path(file) in _read):
            del sys.modules[name]
    sys.path[:] = [entry for entry in sys.path if entry not in _on_path]
    folder, _on_path[:] = path, [str(path)] if first else []
    sys.path[:0] = _on_path
    _read.clear()
    invalidate_caches()


def locate(top: str) -> ModuleSpec | None:
    """Where a top-level module would be imported from. Nothing is run."""
    return None if top == "__main__" else find_spec(top) or _in_folder(top)


def read(file: Path) -> bytes:
    """Once, so that an edit during a long stage is not taken for the code that ran."""
    return _read.get(file) or _read.setdefault(file, _content(file))


def in_use() -> bool:
    """Whether this process has read any file of outside code."""
    return bool(_read)


def load(target: str) -> Any:
    """The object that `module:name` names."""
    _watcher.get()(target)
    top = re.split("[.:]", target)[0]
    # Only now, since a library's optional imports would run any file of the right name.
    if find_spec(top) is None and _in_folder(top):
        _on_path.append(str(folder))
        sys.path.append(str(folder))
    # Python would take cached bytecode for current after a second edit within one second.
    writing, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    with blamed(target):
        try:
            return resolve_name(target)
        except ModuleNotFoundError as error:
            raise not_found(target, error.name or top) from None
        except AttributeError as error:
            raise InputError(f"{target} cannot be loaded: {error}.") from None
        finally:
            sys.dont_write_bytecode = writing


def make(target: str, *arguments: Any, **params: Any) -> Any:
    """What the class or function `module:name` gives for these arguments."""
    with blamed(target):
        try:
            return load(target)(*arguments, **params)
        except TypeError as error:
            if len(traceback.extract_tb(error.__traceback__)) > 1:
                raise
            raise InputError(f"{target} does not take the params {params}: {error}.") from None


def check_target(key: str, target: str) -> None:
    if not TARGET.fullmatch(target):
        raise InputError(f"{key} is {target!r}. Write it as module:name, such as my_file:MyModel.")


def not_found(target: str, module: str) -> InputError:
    return InputError(
        f"{target} needs the module {module}, which cannot be found. Put "
        f"{module.replace('.', '/')}.py in the project's folder, or install its package."
    )


@contextmanager
def blamed(target: str) -> Iterator[None]:
    """Turn a failure of a plugin into one message, which says where it was raised."""
    try:
        yield
    except (AdameError, MemoryError, OSError):
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        last = ([frame for frame in frames if Path(frame.filename) in _read] or frames)[-1]
        # No folder is named, since the message may go into MLflow and into a bundle.
        place = f"{Path(last.filename).name}:{last.lineno}"
        raise AdameError(f"{target} failed at {place}. {type(error).__name__}: {error}") from error


@contextmanager
def watched(watcher: Callable[[str], None]) -> Iterator[None]:
    """`watcher` hears of each `module:name` before it is loaded, and may raise to refuse it."""
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


def _in_folder(top: str) -> ModuleSpec | None:
    return PathFinder.find_spec(top, [str(folder)]) if folder else None


def _content(file: Path) -> bytes:
    return file.read_bytes().replace(b"\r\n", b"\n")
