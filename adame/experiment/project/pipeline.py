"""The stages: what each reads, and which params and code decide its result."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from adame.experiment.project.paths import Project
from adame.source import TRAINING_CODE


@dataclass(frozen=True)
class StageSpec:
    params: tuple[str, ...]
    """Sections of `params.yaml`."""
    needs: tuple[str, ...]
    """The stages whose outputs it reads."""
    code: tuple[str, ...]
    """Patterns for `adame.source.file_hashes`. The stage's own file is added to them."""
    replicated: bool = True


_SPLITTING = tuple(
    f"adame/data/splits/{name}.py" for name in ("splitting", "strata", "clustering", "partition")
)
_NOT_READING = ("inspection", "tables/formula_guard", "streams", "sources/wilds/metrics")
_MEMBERS = (
    *TRAINING_CODE,
    "adame/core/ensemble.py",
    *(f"adame/methods/{name}.py" for name in ("members", "saving")),
)
_GATING = (
    *_MEMBERS,
    "adame/core/calibration.py",
    *(f"adame/methods/{name}.py" for name in ("ensemble", "gating")),
)
_POOL = "adame/methods/pool.py"

STAGES = {
    "download": StageSpec(
        ("smoke", "data"),
        (),
        (
            "adame/data/*",
            "adame/hashing.py",
            *(f"!{name}" for name in _SPLITTING),
            *(f"!adame/data/{name}.py" for name in _NOT_READING),
        ),
        replicated=False,
    ),
    "split": StageSpec(("split",), ("download",), (*_SPLITTING, "adame/data/store.py")),
    "finetune": StageSpec(("finetune",), ("download", "split"), (*_MEMBERS, _POOL)),
    "train_q": StageSpec(("train_q",), ("download", "split"), _GATING),
    "distill": StageSpec(
        ("distill",), ("download", "split", "finetune", "train_q"), (*_GATING, _POOL)
    ),
    "boost": StageSpec(
        ("methods", "boost", "baselines"),
        ("download", "split", "finetune", "train_q", "distill"),
        (
            *TRAINING_CODE,
            "adame/core/*",
            "adame/methods/*",
            "adame/experiment/tracking/round_log.py",
            "adame/evaluation/anatomy.py",
        ),
    ),
    "evaluate": StageSpec(
        ("evaluate",),
        ("download", "split", "finetune", "train_q", "distill", "boost"),
        (
            "adame/core/*",
            "adame/data/sources/wilds/metrics.py",
            "adame/evaluation/*",
            "adame/methods/ensemble.py",
        ),
    ),
    # It takes seconds, so any change that no other stage answers for reruns it.
    "report": StageSpec(
        ("recipe", "replicates"),
        ("download", "evaluate"),
        ("*", "!adame/recipes/*"),
        replicated=False,
    ),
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

    def needs(self, replicates: Iterable[int]) -> list["Step"]:
        """The steps that this one reads, given the replicates of `params.yaml`."""
        own = tuple(replicates) if self.replicate is None else (self.replicate,)
        return [step for step in steps(own) if step.stage in STAGES[self.stage].needs]


def steps(replicates: Iterable[int]) -> list[Step]:
    """Every step, each after those that it needs."""
    replicates = tuple(replicates)
    return [
        Step(stage, replicate)
        for stage, spec in STAGES.items()
        for replicate in (replicates if spec.replicated else (None,))
    ]


def ancestors(stage: str) -> list[str]:
    """`stage` and every stage that it rests on, in order."""
    found = {stage}
    for name in reversed(STAGES):
        if name in found:
            found.update(STAGES[name].needs)
    return [name for name in STAGES if name in found]


def sections(stage: str) -> list[str]:
    """The params that decide the stage's result, directly or through its inputs."""
    return [section for name in ancestors(stage) for section in STAGES[name].params]


def code_patterns(stage: str) -> tuple[str, ...]:
    return (f"stages/{stage}.py", *STAGES[stage].code)
