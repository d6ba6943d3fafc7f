"""Errors that the commands show as one message, with no traceback."""


class AdameError(Exception):
    """A failure that the message explains in full. Commands exit with 1."""


class InputError(AdameError, ValueError):
    """Bad data, params or usage. The message names the cause and the fix. Commands exit with 2."""


class NewerFormatError(InputError):
    """A later release wrote the file, so it must not be taken for a damaged one."""


class TrainingError(AdameError):
    """Training cannot go on: the loss diverged, or memory or disk ran out."""
