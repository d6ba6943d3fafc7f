"""The plan of a whole run: its jobs, and the time, memory and disk that they need here."""

import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from adame.data.examples import Examples
from adame.data.selection import cap_domains, smoke_sample
from adame.data.sources.registry import Progress, load_source
from adame.data.sources.wilds.catalog import find_benchmark, find_folder
from adame.data.splits.splitting import make_partition
from adame.experiment.params import preflight
from adame.experiment.params.sections import Params
from adame.experiment.planning.costs import Costs, Needs
from adame.experiment.planning.probes import Prober
from adame.experiment.planning.rehearsal import Network, Planned, rehearse
from adame.experiment.planning.sample import draw_sample
from adame.experiment.planning.stand_in import SHAPES, stand_in
from adame.experiment.project.paths import Project
from adame.experiment.project.pipeline import steps

_TRAINING_STAGES = 4


@dataclass(frozen=True)
class PlannedJob:
    stage: str
    name: str
    rows: int
    steps: int | None
    """None for a learner that takes none."""
    optional: bool
    seconds: float | None = None


@dataclass(frozen=True)
class Plan:
    recipe: str
    smoke: bool
    replicates: int
    examples: int
    stand_in: bool
    """The data is not here yet, so the sizes are round figures."""
    jobs: list[PlannedJob]
    """Those of one replicate."""
    needs: Needs | None = None
    """Of all replicates. None if nothing was timed."""


def make_plan(
    project: Project,
    params: Params,
    progress: Progress,
    timed: bool = True,
    clock: Callable[[], float] = time.perf_counter,
) -> Plan:
    """Plan a run from scratch. It leaves no output, and downloads no WILDS archive."""
    imports = _import_seconds(params, clock) if timed else 0.0
    examples, download = _examples(project, params, progress)
    preflight.check_kind(params, examples.inputs.kind)
    partition = make_partition(examples, params.split, params.replicates[0])
    preflight.check_domains(params, partition.domain_names)
    sample = draw_sample(examples, partition)
    project.cache.mkdir(parents=True, exist_ok=True)
    for left_by_a_kill in project.cache.glob("plan-*"):
        if time.time() - left_by_a_kill.stat().st_mtime > 3600:
            shutil.rmtree(left_by_a_kill, ignore_errors=True)
    # On the cache's own disk, so that saving a model takes as long as it will.
    with TemporaryDirectory(prefix="plan-", dir=project.cache) as scratch:
        progress("Listing the jobs", 0, 1)
        rehearsal = rehearse(params, sample, Path(scratch), clock)
        progress("Listing the jobs", 1, 1)
        planned = list(rehearsal.jobs.values())
        plan = Plan(
            params.recipe,
            params.smoke,
            len(params.replicates),
            len(examples),
            stand_in=download > 0,
            jobs=[_describe(one) for one in planned],
        )
        if not timed:
            return plan
        costs = Costs(rehearsal, Prober(sample, Path(scratch), clock), examples, imports)
        costs.measure(progress)
        jobs = [replace(_describe(one), seconds=costs.seconds(one)) for one in planned]
        return replace(plan, jobs=jobs, needs=costs.needs(params, project, download))


def _import_seconds(params: Params, clock: Callable[[], float]) -> float:
    """Each stage is a process of its own, and in a short run their imports are half of the time."""

    def seconds(*modules: str) -> float:
        began = clock()
        for module in modules:
            import_module(module)
        return clock() - began

    total = seconds("adame.experiment.project.stage_run", "mlflow.store.tracking.sqlalchemy_store")
    total *= len(steps(params.replicates))
    learners = (*params.finetune.families.values(), params.train_q.learner)
    if any(isinstance(learner, Network) for learner in learners):
        total += seconds("torch") * _TRAINING_STAGES * len(params.replicates)
    return total


def _examples(project: Project, params: Params, progress: Progress) -> tuple[Examples, float]:
    """The examples, and the bytes that are still to be downloaded."""
    data = params.data
    if data.source != "wilds" or find_folder(data, project.home).exists():
        return load_source(data, project.home, params.smoke, progress, project.file_hashes), 0.0
    benchmark = find_benchmark(data.dataset)
    examples = stand_in(benchmark)
    if data.max_per_domain is not None:
        examples = cap_domains(examples, data.max_per_domain)
    size = SHAPES[benchmark.name].gigabytes * 1e9
    return smoke_sample(examples) if params.smoke else examples, size


def _describe(planned: Planned) -> PlannedJob:
    steps = planned.head_steps + planned.full_steps if planned.training else None
    return PlannedJob(planned.stage, planned.job.name, planned.rows, steps, planned.optional)
