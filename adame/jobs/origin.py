"""What a trained model rests on besides its rows and params: code, libraries and weights."""

import os
import sys
from collections.abc import Mapping

from adame.data.schema import Kind
from adame.learners.base import Learner
from adame.learners.pretrained import revision


def learner_targets(learner: Learner) -> list[str]:
    """For `imports.follow`: what runs a job, the learner's module and the code that it names."""
    named = getattr(learner, "code", None)
    return ["adame.jobs.job", type(learner).__module__, *([named] if named else [])]


def learner_weights(learner: Learner, kind: Kind | None = None) -> dict[str, str | None]:
    """The revision of all that it starts from, for inputs of `kind` or of any kind.

    A file that is named among the params of a plugin counts too.
    """
    names = getattr(learner, "starts_from", lambda kind: ())(kind)
    return {name: revision(name) for name in names} | named_files(getattr(learner, "params", {}))


def named_files(params: object) -> dict[str, str | None]:
    """The content hash of each file that is named anywhere in `params`."""
    if isinstance(params, Mapping):
        params = list(params.values())
    if isinstance(params, list | tuple):
        return {name: found for value in params for name, found in named_files(value).items()}
    is_file = isinstance(params, str) and os.path.isfile(params)  # noqa: PTH113 - any text may come
    return {str(params): revision(str(params))} if is_file else {}


def gpu_in_use() -> str | None:
    """The GPU that this process has worked on. One that is only present does not count."""
    torch = sys.modules.get("torch")
    return torch.cuda.get_device_name() if torch and torch.cuda.is_initialized() else None
