"""Errors that the commands show as one message, with no traceback."""

from collections.abc import Sequence
from typing import Any


class AdameError(Exception):
    """A failure that the message explains in full. Commands exit with 1."""


class InputError(AdameError, ValueError):
    """Bad data, params or usage. The message names the cause and the fix. Commands exit with 2."""


class TableError(InputError):
    """All that is wrong with a table. Each problem has the keys of `data` that get past it."""

    def __init__(self, problems: Sequence[tuple[str, dict[str, Any]]]) -> None:
        super().__init__(problems)
        self.problems = problems

    def __str__(self) -> str:
        texts = [text for text, _ in self.problems]
        return "\n- ".join([f"There are {len(texts)} problems:", *texts] if texts[1:] else texts)


class NewerFormatError(InputError):
    """A later release wrote the file, so it must not be taken for a damaged one."""


class TimeUpError(AdameError):
    """A job met the deadline that `time_limit` set."""


class TrainingError(AdameError):
    """Training cannot go on: the loss diverged, or memory or disk ran out."""
