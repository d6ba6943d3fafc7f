"""Follows imports, to find the source files and libraries that a result rests on."""

import ast
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from importlib.util import resolve_name
from pathlib import Path

from adame.errors import InputError
from adame.provenance import plugins
from adame.provenance.hashing import digest
from adame.provenance.source import PACKAGES, source_contents

OUTSIDE = "outside/"
"""Starts the name of a plugin's file, in a record and in `source.zip`."""

# These decide no result. The registry imports every learner, so it would tie each to all.
_PLUMBING = (
    *("adame.core.arrays", "adame.errors"),
    *(f"adame.provenance.{name}" for name in ("imports", "plugins", "source", "storage")),
    *(f"adame.experiment.{name}" for name in ("params", "project", "stage_run")),
    "adame.experiment.tracking.training_log",
    *(f"adame.jobs.{name}" for name in ("origin", "queue", "runners")),
    *(f"adame_stages.running.{name}" for name in ("progress", "stage", "terminal")),
    *(f"adame.learners.{name}" for name in ("model_folders", "registry")),
    *("filelock", "huggingface_hub", "mlflow", "threadpoolctl"),
    *("requests", "rich", "typer"),
)
_FOLDERS = {package: folder for folder, package in PACKAGES.items()}
# Asking which distribution has a module takes a second.
_DISTRIBUTIONS = {"sklearn": "scikit-learn", "PIL": "pillow", "ruamel": "ruamel.yaml"}


@dataclass(frozen=True)
class Code:
    files: dict[str, bytes]
    """By their names in `source.zip`."""
    versions: dict[str, str]
    """Of the libraries, less a build such as `+cpu`, so that a team's machines share results."""

    @property
    def hashes(self) -> dict[str, str]:
        return {name: digest(content) for name, content in sorted(self.files.items())}

    @property
    def outside(self) -> dict[str, bytes]:
        return {name: text for name, text in sorted(self.files.items()) if name.startswith(OUTSIDE)}

    @property
    def meaning(self) -> str:
        """A hash of the code and the versions that is blind to comments, docstrings and layout."""
        modules = {name: _meaning(text) for name, text in self.files.items() if name[-3:] == ".py"}
        return digest(modules, self.versions)


def follow(targets: Iterable[str]) -> Code:
    """All that these modules, or `module:name`s, import anywhere in their source.

    An installed package counts by its version, unless it has one of our entry points.
    """
    files: dict[str, bytes] = {}
    pending, seen, libraries = [], set(), set()
    for target in targets:
        pending.append((module := target.partition(":")[0], False))
        if not plugins.locate(module.partition(".")[0]):
            raise plugins.not_found(target, module)
    while pending:
        module, for_us = pending.pop()
        top, package = module.partition(".")[0], module.rpartition(".")[0]
        if module in seen or top in sys.stdlib_module_names:
            continue
        seen.add(module)
        # What the package itself imports is a library, so there is no need to search for it.
        if found := (top in _FOLDERS or not for_us) and _source(module):
            name, files[name] = found[0], found[1]
            inside = module if name.endswith("/__init__.py") else package
            pending += (
                (imported, top in _FOLDERS) for imported in _imports(name, files[name], inside)
            )
        elif module == top and (for_us or plugins.locate(top)):
            libraries.add(top)
        pending += [(package, for_us)] if package else []
    templates = {name.removesuffix("__init__.py") for name in files}
    files |= {n: t for n, t in source_contents().items() if n.split("templates/")[0] in templates}
    return Code(files, dict(filter(None, map(_version, sorted(libraries)))))


def current(name: str) -> bytes | None:
    """What the file of this name in `source.zip` holds now."""
    if not name.startswith(OUTSIDE):
        return source_contents().get(name)
    module = name.removeprefix(OUTSIDE).removesuffix(".py").removesuffix("/__init__")
    return found[1] if (found := _source(module.replace("/", "."))) else None


def _source(module: str) -> tuple[str, bytes] | None:
    """A module's file, found without running anything. None for a library's."""
    top, *rest = module.split(".")
    path = "/".join([_FOLDERS.get(top, top), *rest])
    names = (f"{path}/__init__.py", f"{path}.py")
    if top in _FOLDERS:
        return next(((n, source_contents()[n]) for n in names if n in source_contents()), None)
    found = ((root, name) for root in _roots(top) for name in names if (root / name).is_file())
    return next(((OUTSIDE + name, plugins.read(root / name)) for root, name in found), None)


def _roots(top: str) -> list[Path]:
    spec = plugins.locate(top)
    places = (spec.submodule_search_locations or [spec.origin or ""]) if spec else []
    roots = [Path(place).parent for place in places]
    if any(root.name in ("site-packages", "dist-packages") for root in roots):
        groups = map(plugins.registered, ("learners", "methods", "sources"))
        modules = (target.partition(":")[0] for group in groups for target in group.values())
        return roots if any(module.partition(".")[0] == top for module in modules) else []
    return roots


@cache
def _imports(name: str, content: bytes, package: str) -> list[str]:
    try:
        found = [resolve_name(imported, package) for imported in _imported(ast.parse(content).body)]
    except (SyntaxError, ValueError, ImportError) as error:
        raise InputError(f"{name.removeprefix(OUTSIDE)} is not valid Python: {error}") from None
    plumbing = tuple(f"{module}." for module in _PLUMBING)
    return [imported for imported in found if not f"{imported}.".startswith(plumbing)]


def _imported(statements: Iterable[ast.AST]) -> Iterator[str]:
    for node in statements:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parent = "." * node.level + (f"{node.module}." if node.module else "")
            yield from (parent + alias.name for alias in node.names)
        elif not (isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING")):
            for block in ("body", "orelse", "finalbody", "handlers", "cases"):
                yield from _imported(getattr(node, block, ()))


class _WithoutDocstrings(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.Expr | None:
        return None if isinstance(node.value, ast.Constant) else node


@cache
def _meaning(content: bytes) -> str:
    return digest(ast.unparse(_WithoutDocstrings().visit(ast.parse(content))))


@cache
def _version(library: str) -> tuple[str, str] | None:
    name = _DISTRIBUTIONS.get(library, library)
    with suppress(metadata.PackageNotFoundError):
        return name, metadata.version(name).partition("+")[0]
    owners = metadata.packages_distributions().get(library)
    return (owners[0], metadata.version(owners[0]).partition("+")[0]) if owners else None
