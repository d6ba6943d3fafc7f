"""What a trained model rests on besides its rows and params: code, libraries and weights."""

import os
import sys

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
    texts = (value for value in getattr(learner, "params", {}).values() if isinstance(value, str))
    return {name: revision(name) for name in [*names, *filter(os.path.isfile, texts)]}


def gpu_in_use() -> str | None:
    """The GPU that this process has worked on. One that is only present does not count."""
    torch = sys.modules.get("torch")
    return torch.cuda.get_device_name() if torch and torch.cuda.is_initialized() else None
