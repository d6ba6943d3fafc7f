"""The positive class: the one that AUROC, average precision and the like are about."""

from collections.abc import Sequence

import numpy as np

from adame.core.arrays import Ints
from adame.data.names import unknown_name
from adame.errors import InputError

_AFFIRMATIVE = ("yes", "true", "1")


def positive_class(class_names: Sequence[str], labels: Ints, asked: str | None) -> str | None:
    """The class that was `asked` for, or else the default, given the training `labels` (n,).

    Of two classes, the default is the one spelt yes, true or 1, and otherwise the rarer one. A tie
    goes to the second. More than two classes have no default, and a regression has none either.
    """
    if asked is not None:
        return named_class(class_names, asked)
    if len(class_names) != 2:
        return None
    sizes = dict(zip(class_names, np.bincount(labels, minlength=2), strict=True))
    return min(
        reversed(class_names), key=lambda name: (_plain(name) not in _AFFIRMATIVE, sizes[name])
    )


def named_class(class_names: Sequence[str], asked: str, key: str = "data.positive") -> str:
    """DVC writes `True` back as `true`, so a name may differ in case if only one class fits."""
    if not class_names:
        raise InputError(f"{key} names a class, and a regression has none. Unset it.")
    if asked in class_names:
        return asked
    alike = [name for name in class_names if _plain(name) == _plain(asked)]
    if len(alike) != 1:
        raise unknown_name(key, asked, class_names)
    return alike[0]


def _plain(name: str) -> str:
    return name.strip().casefold().removesuffix(".0")
