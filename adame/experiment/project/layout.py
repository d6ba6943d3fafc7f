"""Where a project keeps its files, and its stages: what each reads, and which params decide it."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from adame.errors import InputError
from adame.provenance import plugins

CUT_TAG, CUT_VARIABLE = "adame.cut_short", "ADAME_CUT_SHORT"
"""What `time_limit` cut short: a run's tag lists it, and the variable repeats it, by step."""

STUDY_FILE = "study.yaml"


@dataclass(frozen=True)
class Project:
    """A project's folder. That of a study, which holds several projects, is laid out alike."""

    root: Path
    """Holds `params.yaml`, `outputs/` and `results/`."""
    home: Path
    """Starts a relative `data.path`.

    It differs from `root` in the copy that `dvc exp run --temp` or `--queue` works in.
    """

    @classmethod
    def at(cls, folder: Path) -> Self:
        folder = folder.resolve()
        return cls(folder, folder)

    @classmethod
    def here(cls) -> Self:
        """The project that a command works on, whose folder may hold outside code."""
        root = Path.cwd().resolve()
        plugins.use_folder(top := _repository(root))
        if named := os.environ.get("DVC_ROOT"):
            home = Path(named).resolve()
            if root.is_relative_to(home / ".dvc" / "tmp"):
                return cls(root, home / root.relative_to(top))
        return cls(root, root)

    @property
    def is_study(self) -> bool:
        return _is_study(self.root)

    @property
    def in_study(self) -> bool:
        return _repository(self.root) != self.root

    def as_study(self) -> Self:
        if not self.is_study:
            raise InputError(
                f"{self.root} is no study. Go to a study's folder, or make one: "
                "adame init DIR --study FILE"
            )
        return self

    def member(self, dataset: str) -> Self:
        """The project of one of this study's data sets."""
        return type(self)(self.root / dataset, self.home / dataset)

    @property
    def repository(self) -> Path:
        """Holds `.dvc/`, the store and the caches, which the projects of a study share."""
        return self.home.parent if self.in_study else self.home

    @property
    def study_file(self) -> Path:
        return self.root / STUDY_FILE

    @property
    def params_file(self) -> Path:
        return self.root / "params.yaml"

    @property
    def results(self) -> Path:
        return self.root / "results"

    @property
    def state(self) -> Path:
        """What belongs to this machine, and goes into neither git nor DVC."""
        return self.repository / ".adame"

    @property
    def mistakes_page(self) -> Path:
        """It shows examples, so it lies where git and DVC do not look. A copy gets its own."""
        return self.root / ".adame" / "mistakes.html"

    @property
    def cache(self) -> Path:
        """Trained models, checkpoints and decoded inputs. Deleting it costs only time."""
        named = os.environ.get("ADAME_CACHE")
        return self.repository / Path(named).expanduser() if named else self.state / "cache"

    @property
    def file_hashes(self) -> Path:
        return self.cache / "hashes"

    def output(self, stage: str, replicate: int | None = None) -> Path:
        if stage == "report":
            return self.results
        folder = self.root / "outputs" / stage
        return folder if replicate is None else folder / str(replicate)


def _is_study(folder: Path) -> bool:
    has = {name: (folder / name).is_file() for name in (STUDY_FILE, "stage.sh", "params.yaml")}
    return has[STUDY_FILE] and has["stage.sh"] and not has["params.yaml"]


def _repository(root: Path) -> Path:
    """The study that the project at `root` belongs to, or else `root`."""
    return root.parent if _is_study(root.parent) and not (root / ".dvc").is_dir() else root


def check_kept(path: Path) -> None:
    """Refuse to put a user's file in a project's folder that the next run replaces."""
    for folder in path.resolve().parents:
        if folder.name in ("outputs", "results") and (folder.parent / "stage.sh").exists():
            raise InputError(
                f"{path} is inside {folder}, which `adame run` replaces, so it would be lost. "
                "Name a place outside results/ and outputs/."
            )


@dataclass(frozen=True)
class StageSpec:
    params: tuple[str, ...]
    """Sections of `params.yaml`."""
    needs: tuple[str, ...]
    """The stages whose outputs it reads."""
    replicated: bool = True


TUNE = "tune"
"""With no trials it is no step: it has no record and no run, and no other step needs it."""

_POOL = ("finetune", "objective", "costs", "loss", "time_limit")
_METHODS = ("methods", "require", "boost", "baselines")
_TRAINED = ("download", "split", TUNE, "finetune", "train_q", "distill")

STAGES = {
    "download": StageSpec(("smoke", "data"), (), replicated=False),
    "split": StageSpec(("split",), ("download",)),
    TUNE: StageSpec(("tune", *_POOL, "train_q", "distill", *_METHODS), ("download", "split")),
    "finetune": StageSpec(_POOL, ("download", "split")),
    "train_q": StageSpec(("train_q", "time_limit"), ("download", "split")),
    "distill": StageSpec(("distill",), ("download", "split", "finetune", "train_q")),
    "boost": StageSpec(_METHODS, _TRAINED),
    "evaluate": StageSpec(("evaluate",), (*_TRAINED, "boost")),
    "report": StageSpec(("recipe", "replicates"), ("download", "evaluate"), replicated=False),
}


@dataclass(frozen=True)
class Step:
    """One stage for one replicate: one folder, and one run."""

    stage: str
    replicate: int | None = None

    @classmethod
    def of(cls, stage: str, replicate: int | None) -> "Step":
        return cls(stage, replicate if STAGES[stage].replicated else None)

    @classmethod
    def named(cls, name: str) -> "Step":
        stage, _, replicate = name.partition("@")
        return cls(stage, int(replicate) if replicate else None)

    @property
    def name(self) -> str:
        """As DVC calls it, such as `split@0`."""
        return self.stage if self.replicate is None else f"{self.stage}@{self.replicate}"

    @property
    def command(self) -> str:
        option = "" if self.replicate is None else f" --replicate {self.replicate}"
        return f"adame {self.stage.replace('_', '-')}{option}"

    def folder(self, project: Project) -> Path:
        return project.output(self.stage, self.replicate)

    def needs(self, replicates: Iterable[int], tuned: bool = False) -> list["Step"]:
        """The steps that this one reads, given the replicates of `params.yaml`."""
        seeds = tuple(replicates) if self.replicate is None else (self.replicate,)
        return [step for step in steps(seeds, tuned) if step.stage in STAGES[self.stage].needs]


def steps(replicates: Iterable[int], tuned: bool = False) -> list[Step]:
    """Every step, each after those that it needs."""
    replicates = tuple(replicates)
    return [
        Step(stage, replicate)
        for stage, spec in STAGES.items()
        if tuned or stage != TUNE
        for replicate in (replicates if spec.replicated else (None,))
    ]


def ancestors(stage: str, tuned: bool = False) -> list[str]:
    """`stage` and every stage that it rests on, in order."""
    found = {stage}
    for name in reversed(STAGES):
        if name in found:
            found.update(STAGES[name].needs)
    return [name for name in STAGES if name in found and (tuned or name != TUNE)]


def sections(stage: str) -> list[str]:
    """The params that decide the stage's result, directly or through its inputs."""
    each = (STAGES[name].params for name in ancestors(stage, tuned=True))
    return list(dict.fromkeys(section for params in each for section in params))
