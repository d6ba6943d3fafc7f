"""Puts a new export in the folder that the user named, and loses nothing of theirs.

The export is built in a hidden folder beside the target, under a lock, and two renames put it in
place. Whatever a killed export left there is cleared by the next one into the same parent.
"""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from adame.data.names import listing
from adame.errors import InputError, NewerFormatError
from adame.migrations.manifests import written_without_a_list
from adame.model.card import model_card
from adame.model.folder import CARD, CODE, MANIFEST, NEW_CARD, WRITTEN, read_manifest
from adame.provenance.hashing import digest_file
from adame.provenance.storage import read_json, write_json

_LOCK, _SCRATCH = ".adame-lock", ".adame-partial"
_LITTER = {".DS_Store", "Thumbs.db", "__pycache__"}


@dataclass(frozen=True)
class Destination:
    folder: Path

    @property
    def draft(self) -> Path:
        """Where the new export is written."""
        return self._hidden(_SCRATCH) / "new"

    @property
    def lock(self) -> Path:
        return self._hidden(_LOCK)

    def put_in_place(self, warn: Callable[[str], None]) -> None:
        """Replace the folder with the draft. A card that the user has edited stays as it is."""
        is_edited = _check_replaceable(self.folder)  # again, since exporting takes time
        _list_written(self.draft)
        if is_edited:
            (self.draft / CARD).rename(self.draft / NEW_CARD)
            shutil.copy2(self.folder / CARD, self.draft / CARD)
        if self.folder.exists():
            self.folder.rename(self._replaced)
        self.draft.rename(self.folder)
        if is_edited:
            warn(
                f"{self.folder / CARD} was edited, so it is kept, with its earlier figures. "
                f"The new model's card is {NEW_CARD}, beside it."
            )

    def clear(self) -> None:
        """Remove the hidden folder. If a kill fell between the renames, undo the first."""
        if self._replaced.exists() and self.draft.exists() and not self.folder.exists():
            self._replaced.rename(self.folder)
        shutil.rmtree(self._hidden(_SCRATCH), ignore_errors=True)

    @property
    def _replaced(self) -> Path:
        return self._hidden(_SCRATCH) / "old"

    def _hidden(self, suffix: str) -> Path:
        return self.folder.parent / f".{self.folder.name}{suffix}"


@contextmanager
def reserved(folder: Path) -> Iterator[Destination]:
    """No other export changes `folder` while the block runs. A second one waits for its turn."""
    destination = Destination(folder.expanduser().resolve())
    parent = destination.folder.parent
    try:
        parent.mkdir(parents=True, exist_ok=True)
        destination.lock.touch()
    except OSError as error:
        raise InputError(f"Cannot write {folder}: {error.strerror}. Name another folder.") from None
    for lock in parent.glob(f".*{_LOCK}"):
        other = Destination(parent / lock.name[1:].removesuffix(_LOCK))
        with suppress(Timeout, OSError), _locked(other, timeout=0):
            pass  # nobody held its lock, so its export was killed
    with _locked(destination, timeout=-1):
        _check_replaceable(destination.folder)
        destination.draft.mkdir(parents=True)
        yield destination


@contextmanager
def _locked(destination: Destination, timeout: float) -> Iterator[None]:
    with FileLock(destination.lock, timeout):
        try:
            destination.clear()
            yield
        finally:
            destination.clear()
            with suppress(OSError):  # Windows refuses, and filelock removes it there
                destination.lock.unlink()


def _list_written(folder: Path) -> None:
    """Note the hash of each file that the manifest does not vouch for."""
    others = set(_files(folder)) - set(read_manifest(folder)["files"])
    hashes = {name: digest_file(folder / name) for name in sorted(others)}
    write_json(folder / WRITTEN, {"files": hashes})


def _check_replaceable(folder: Path) -> bool:
    """Refuse unless an export wrote all that `folder` holds. Returns whether its card is edited."""
    if not folder.exists() or (folder.is_dir() and not _files(folder)):
        return False
    try:
        manifest = read_manifest(folder)
    except NewerFormatError:
        raise
    except (InputError, OSError):
        raise InputError(f"{folder} is no exported model. Name a new folder.") from None
    files = _files(folder)
    if WRITTEN in files:
        hashes = read_json(folder / WRITTEN, "Name a new folder.")["files"]
    else:
        hashes = {
            name: digest_file(folder / name) for name in filter(written_without_a_list, files)
        }
        hashes[CARD] = hashes.get(CARD) if _has_its_card(folder) else None
    # A model's own file that has changed is damaged. Code, though, is there to be read and edited.
    models = {name for name in manifest["files"] if not name.startswith(f"{CODE}/")}
    hashes = {**hashes, **manifest["files"], NEW_CARD: hashes.get(CARD)}

    def is_ours(name: str) -> bool:
        file = folder / name
        return name in hashes and file.is_file() and digest_file(file) == hashes[name]

    others = set(files) - models - {MANIFEST, WRITTEN, CARD}
    if foreign := sorted(name for name in others if not is_ours(name)):
        raise InputError(
            f"{folder} holds files that no export wrote, or that were edited since: "
            f"{listing(foreign)}. Name a new folder, or move them out of this one."
        )
    return CARD in files and not is_ours(CARD)


def _has_its_card(folder: Path) -> bool:
    """Whether the card is just what the folder's other files give, so that no edit is in it."""
    try:
        written = model_card(folder, read_manifest(folder))
        return (folder / CARD).read_text(encoding="utf-8") == written
    except (OSError, ValueError, LookupError):
        return False


def _files(folder: Path) -> list[str]:
    """All but the real folders, and what systems leave about by themselves."""
    paths = (path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())
    names = (path.relative_to(folder) for path in paths)
    return [name.as_posix() for name in names if _LITTER.isdisjoint(name.parts)]
