"""`requirements.txt`: the exact version of each package that a project's results rest on."""

import platform
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from importlib import metadata

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

REQUIREMENTS = "requirements.txt"

_OURS = "adame-ml"
_NO_PLATFORM = dict.fromkeys(("sys_platform", "platform_system", "platform_machine", "os_name"), "")


def requirements(libraries: Iterable[str] = ()) -> str:
    """All that AdaME and these `libraries` need, as installed. It names no index and no path."""
    roots = [_OURS, *libraries]
    everywhere = _needed(roots, _NO_PLATFORM)
    lines = [f"# Python {platform.python_version()} on {platform.system()} {platform.machine()}"]
    for name, version in sorted(_needed(roots, {}).items()):
        marker = "" if name in everywhere else f' ; sys_platform == "{sys.platform}"'
        if name != _OURS:
            lines.append(f"{name}=={version}{marker}")
    return "\n".join(lines) + "\n"


def merged(texts: Iterable[str]) -> str:
    """Several `requirements` as one. Where they differ, the last prevails."""
    lines = [line for text in texts for line in text.splitlines()]
    latest = {"#" if line.startswith("#") else line.partition("==")[0]: line for line in lines}
    return "".join(f"{latest[name]}\n" for name in sorted(latest))


def _needed(roots: Iterable[str], setting: Mapping[str, str]) -> dict[str, str]:
    """`setting` overrides what this machine would answer to a requirement's marker."""
    versions: dict[str, str] = {}
    pending, seen = [(name, "") for name in roots], set()
    while pending:
        name, extra = pending.pop()
        if (name := canonicalize_name(name), extra) in seen:
            continue
        seen.add((name, extra))
        with suppress(metadata.PackageNotFoundError):
            versions[name], wanted = _installed(name)
            for other in wanted:
                if not other.marker or other.marker.evaluate({**setting, "extra": extra}):
                    pending += ((other.name, part) for part in ("", *other.extras))
    return versions


@cache
def _installed(name: str) -> tuple[str, list[Requirement]]:
    """The version lacks a build such as `+cpu`, which an ordinary index does not have."""
    about = metadata.metadata(name)
    wanted = [Requirement(line) for line in about.get_all("Requires-Dist", [])]
    return about["Version"].partition("+")[0], wanted
