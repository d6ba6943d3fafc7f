"""What `adame verify` can say of a link."""

import shlex
from dataclasses import dataclass

from adame.experiment.project.paths import Project
from adame.experiment.project.pipeline import Step

LINKS = {
    "download": "data",
    "split": "split",
    "finetune": "members",
    "train_q": "Q",
    "distill": "gate",
    "boost": "weights",
    "evaluate": "predictions",
    "report": "table",
}
"""What each stage adds to the chain."""


@dataclass(frozen=True)
class Passed:
    link: str
    detail: str


@dataclass(frozen=True)
class Caveat:
    """Something that could not be checked, or that differs and changes no figure."""

    detail: str


class BrokenLinkError(Exception):
    def __init__(self, link: str, problem: str, fix: str) -> None:
        super().__init__(problem)
        self.link, self.problem = link, problem
        self.fix = fix
        """A shell command, to be run in the project's folder."""


def place(project: Project, step: Step, name: str = "") -> str:
    """A step's folder, or a file in it, as `dvc.lock` spells it."""
    return (step.folder(project) / name).relative_to(project.root).as_posix()


def command(*words: object) -> str:
    return shlex.join(map(str, words))
