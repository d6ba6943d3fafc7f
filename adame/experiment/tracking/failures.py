"""Explains why a request to an MLflow store failed, and keeps credentials out of every message."""

import errno
import os
import re
import shlex
import sqlite3
from collections.abc import Iterator
from importlib.resources import files
from itertools import count
from pathlib import Path

from adame.errors import AdameError
from adame.experiment.tracking.sqlite_store import sqlite_uri

_SYNC = "adame sync"
_UPGRADE = "MLFLOW_DISABLE_TELEMETRY=true mlflow db upgrade"
_OTHER_SCHEMA = re.compile(r"out-of-date database schema \(found version (\w+)")
_UNKNOWN_SCHEMA = re.compile(r"Can't locate revision identified by '(\w+)'")
_NO_ROOM = {sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR}
_IN_USE = {sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED}
_NOT_WRITABLE = {sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN}

_USER_INFO = re.compile(r"(?<=://)[^\s]*@")
_QUERY = re.compile(r"(?i)\b([\w-]*(?:password|secret|token|signature|credential))=[^\s&'\"]+")
_SECRET_NAME = re.compile(r"(?i)password|secret|token$|_key$|_key_id$")
_SHORTEST = 6  # a shorter value, such as `true`, would blot out ordinary words


class StoreError(AdameError):
    """The store cannot be reached, or refused a request."""

    def __init__(self, message: str, command: str = _SYNC) -> None:
        super().__init__(message)
        self.command = command
        """What puts the store right, once any cause that the message names is gone."""


def explain(error: Exception, name: str, database: Path | None, root: Path) -> StoreError:
    """The store `name` raised `error`. If it is a SQLite store, `database` is its file.

    The command is to be run in the folder `root`.
    """
    said = " ".join(str(error).split()).partition(" [SQL:")[0]
    if found := _OTHER_SCHEMA.search(said) or _UNKNOWN_SCHEMA.search(said):
        return _other_version(name, found[1], database, root)

    causes, command = list(_causes(error)), _SYNC
    codes = {getattr(cause, "sqlite_errorcode", 0) & 0xFF for cause in causes}
    numbers = {cause.errno for cause in causes if isinstance(cause, OSError)}
    if isinstance(error, ImportError):
        fix = "Install the drivers for teams. In AdaME's checkout, run: pip install '.[team]'"
    elif numbers & {errno.ENOSPC, errno.EDQUOT} or codes & _NO_ROOM:
        fix = "Check that the disk has room."
    elif getattr(error, "error_code", None) in ("UNAUTHENTICATED", "PERMISSION_DENIED"):
        fix = "Check your login to the server, and that it may edit this experiment."
    elif database is None:
        fix = "Check MLFLOW_TRACKING_URI, and that the server is up."
    elif codes & _IN_USE:
        fix = "Another program is using it. Try again once that has ended."
    elif numbers & {errno.EACCES, errno.EROFS} or codes & _NOT_WRITABLE:
        fix = "Check that you may write to it, and to its folder."
    else:
        file, aside = _quoted(database, root), _quoted(_unused(database, "damaged"), root)
        command = f"mv {file} {aside} && {_SYNC}"
        fix = (
            f"If it is damaged, move it away and log the outputs' runs again: `{command}`. "
            "Registered models and the runs of earlier settings stay in the moved file."
        )
    cause = redact(said)[:300].rstrip(".") or type(error).__name__
    return StoreError(f"The MLflow store {name} failed: {cause}. {fix}", command)


def _other_version(name: str, revision: str, database: Path | None, root: Path) -> StoreError:
    """MLflow calls every schema but its own out of date, even one that a later release wrote."""
    from alembic.script import ScriptDirectory

    migrations = ScriptDirectory(str(files("mlflow") / "store" / "db_migrations"))
    if revision not in {known.revision for known in migrations.walk_revisions()}:
        command = f"pip install --upgrade 'mlflow<4' && {_SYNC}"
        return StoreError(f"A newer MLflow wrote the store {name}. Run `{command}`.", command)
    if database is None:
        command, first = f'{_UPGRADE} "$MLFLOW_TRACKING_URI" && {_SYNC}', "Back it up"
    else:
        file, backup = _quoted(database, root), _quoted(_unused(database, "backup"), root)
        uri = shlex.quote(sqlite_uri(os.path.relpath(database, root)))
        command, first = f"cp {file} {backup} && {_UPGRADE} {uri} && {_SYNC}", "Keep a copy"
    return StoreError(
        f"An older MLflow wrote the store {name}. {first} and upgrade it, which keeps its runs "
        f"and registered models: `{command}`.",
        command,
    )


def _unused(database: Path, suffix: str) -> Path:
    """A name beside `database` that no earlier copy has."""
    names = (Path(f"{database}.{suffix}{number if number > 1 else ''}") for number in count(1))
    return next(name for name in names if not name.exists())


def _quoted(file: Path, root: Path) -> str:
    return shlex.quote(os.path.relpath(file, root))


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


def redact(text: str) -> str:
    """`text` without the user and password of any address, or any secret of the environment."""
    text = _QUERY.sub(r"\1=***", _USER_INFO.sub("", text))
    for name, value in os.environ.items():
        if len(value) >= _SHORTEST and _SECRET_NAME.search(name):
            text = text.replace(value, "***")
    return text
