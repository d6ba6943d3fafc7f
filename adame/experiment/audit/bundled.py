"""What sets an unpacked bundle apart from the project or study that it was made from.

A manifest vouches for every file in it. Some of a stage's files are left out or rewritten, so each
stage's folder lists the hashes that those had, and the chain of hashes is still the project's own.
"""

from pathlib import Path

from adame.errors import InputError
from adame.experiment.project.layout import Project
from adame.provenance.hashing import digest
from adame.provenance.storage import read_json, write_json

MANIFEST = "adame-bundle.json"
ORIGINALS = "originals.json"
FIX = "Unpack the bundle again, or ask its authors for a new one."


def is_bundle(project: Project) -> bool:
    return (project.repository / MANIFEST).is_file()


def refuse_bundle(project: Project) -> None:
    if is_bundle(project):
        raise InputError(
            "This is a bundle, which a run would overwrite. `adame verify --retrain` trains it "
            "again, and `adame trace ROW --into DIR` makes a project from it."
        )


def write_manifest(folder: Path, files: dict[str, str]) -> None:
    write_json(folder / MANIFEST, {"files": files, "digest": digest(files)})


def read_manifest(folder: Path) -> dict[str, str]:
    """The hash of each file, by its path in the bundle."""
    manifest = read_json(folder / MANIFEST, FIX)
    if manifest.get("digest") != digest(manifest.get("files")):
        raise InputError(f"{MANIFEST} has changed since it was written.")
    return dict(manifest["files"])


def originals(folder: Path, kind: str = "digest") -> dict[str, str]:
    """The `digest` or `md5` that each file had which a stage's `folder` lacks, or holds changed."""
    if not (folder / ORIGINALS).is_file():
        return {}
    listed = read_json(folder / ORIGINALS, FIX)["files"]
    return {name: hashes[kind] for name, hashes in listed.items()}
