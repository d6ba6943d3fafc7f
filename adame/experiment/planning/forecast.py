"""The plan of a whole run: its jobs, and the time, memory and disk that they need here."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

from rich.filesize import decimal

from adame.data.examples import Examples
from adame.data.inputs import Images
from adame.data.sources.registry import Progress
from adame.experiment.params.sections import Params
from adame.experiment.planning.probes import Clock, Probe, gpu
from adame.experiment.planning.rehearsal import Planned, Rehearsal
from adame.experiment.project.pipeline import steps
from adame.learners.base import Workspace
from adame.learners.neural.pixels import cache_room

_START = "import adame.experiment.project.stage_run, mlflow.store.tracking.sqlalchemy_store"


class Forecast:
    """One replicate's jobs, and after `measure` what they cost."""

    def __init__(self, examples: Examples, params: Params, clock: Clock = perf_counter) -> None:
        self.examples, self.params, self.clock = examples, params, clock
        rehearsal, began = Rehearsal(examples, params), clock()
        rehearsal.play(params)
        self.arithmetic = (clock() - began) * float(rehearsal.stands_for.mean())
        self.sample, self.jobs = rehearsal.sample, rehearsal.jobs
        self.probes: dict[tuple[str, ...], Probe] = {}

    def measure(self, progress: Progress, patience: float = 1.0) -> float:
        """Times the largest job of each kind. Gives the seconds of all replicates' work."""
        kinds, jobs = dict.fromkeys(one.kind for one in self.jobs.values()), self.jobs.values()
        with TemporaryDirectory() as scratch:
            workspace = Workspace(Path(scratch))
            for done, kind in enumerate(kinds, 1):
                alike = (one for one in jobs if one.kind == kind)
                one = max(alike, key=lambda one: (one.job.start is None, one.rows))
                start = None if one.training else one.job.start  # A new network takes as long.
                parent = self.probes[self.jobs[start.key].kind] if start else None
                self.probes[kind] = Probe(one, parent, workspace, self.clock)
                self.probes[kind].measure(self.sample, Path(scratch), patience)
                progress("Timing a few steps", done, len(kinds))
        # Images that would not fit the cache of pixels are decoded at every step.
        rows, probes, room = len(self.examples), self.probes.values(), cache_room(Path.cwd())
        streamed = [p for p in probes if p.planned.training and p.input_bytes * rows > room]
        self.decoding = max((probe.input_seconds for probe in streamed), default=0.0)
        self.cached = [probe for probe in probes if probe not in streamed]
        self.preparing = rows * sum(probe.input_seconds for probe in self.cached)
        each = sum(map(self.seconds, jobs)) + self.arithmetic
        return self.preparing + len(self.params.replicates) * each

    def roughly(self) -> float:
        """`measure` in a few seconds, by taking all jobs of one learner to be of one kind."""
        for one in self.jobs.values():
            one.kind = one.kind[:1]
        return self.measure(lambda *_: None, patience=0.05)

    def seconds(self, one: Planned) -> float:
        probe = self.probes[one.kind]
        cost = probe.at(one.size)
        work, reading = cost.fit + one.scored * probe.score, one.scored * bool(one.training)
        for phase in one.phases:
            step = cost.head_step if phase.last_blocks == 0 else cost.full_step
            work += phase.steps * step * one.batch / one.size
            reading += phase.steps * one.batch
        return (max if cost.gpu_memory else sum)([work, reading * self.decoding])

    def listed(self, one: Planned) -> dict[str, Any]:
        count = sum(phase.steps for phase in one.phases) if one.training else None
        facts = {"stage": one.stage, "name": one.job.name, "rows": one.rows, "steps": count}
        seconds = self.seconds(one) if self.probes else None
        return {**facts, "optional": one.optional, "seconds": seconds}

    def needs(self, folder: Path, progress: Progress) -> dict[str, Any]:
        """For all replicates, on one device. Sizes are in bytes."""
        # Each stage is a process of its own, and in a short run their imports are half the time.
        began, jobs, replicates = self.clock(), self.jobs.values(), len(self.params.replicates)
        os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
        subprocess.run([sys.executable, "-Pc", _START])
        starts = len(steps(range(replicates))) + 2  # DVC, `fingerprint`, `sync` and the plots
        seconds = (self.clock() - began) * starts + self.measure(progress)
        startup = max(probe.startup for probe in self.probes.values())
        seconds += replicates * startup * len({one.stage for one in jobs})

        costs = {one: self.probes[one.kind].at(one.size) for one in jobs}
        scores = sum(4 * one.scored * one.job.task.outputs for one in jobs)
        per_row, inputs = 64 + sum(probe.input_bytes for probe in self.cached), self.sample.inputs
        if isinstance(inputs, Images) and self.params.data.source != "wilds":  # never copied
            some = inputs.items[:: max(1, len(inputs) // 64)]
            sizes = [len(one) if isinstance(one, bytes) else one.stat().st_size for one in some]
            per_row += 2 * sum(sizes) / len(sizes)
        # A checkpoint has two moments per weight, and the old one stays until the new is whole.
        disk = 6 * max(cost.stored * bool(one.training) for one, cost in costs.items())
        # Models and scores lie in the job cache, in the outputs and in DVC's cache.
        disk += 3 * replicates * (sum(cost.stored for cost in costs.values()) + scores)
        disk += len(self.examples) * per_row
        large = [one for one in jobs if one.training and costs[one].share > 0.9]
        warnings = list(dict(map(self._too_large, large)).values())
        if disk > (free := shutil.disk_usage(folder).free):
            warnings.append(
                f"The run needs {decimal(round(disk))} of disk, and {decimal(free)} is free. "
                "Free some, move the project, or run fewer replicates."
            )
        on_gpu = round(max(cost.gpu_memory for cost in costs.values()))
        return {
            "device": f"one {gpu().get_device_name()}" if on_gpu else "the CPU",
            "seconds": seconds,
            "optional_seconds": replicates * sum(self.seconds(one) for one in jobs if one.optional),
            "input_seconds": self.preparing,
            "memory": round(max(cost.memory for cost in costs.values()) + 2 * scores),
            "gpu_memory": on_gpu or None,
            "disk": round(disk),
            "warnings": warnings,
        }

    def _too_large(self, one: Planned) -> tuple[str, str]:
        """The job's section of the params, and what to set there."""
        keys = {id(v): f"finetune.families.{k}" for k, v in self.params.finetune.families.items()}
        key, probe = keys.get(id(one.job.learner), "train_q.learner"), self.probes[one.kind]
        key += ".adapt" if one.job.start else ".train"
        rows = max((n for n in range(2, one.size) if probe.at(n).share < 0.8), default=2)
        return key, (
            f"A batch of {one.size} needs about {probe.at(one.size).share:.0%} of the memory. "
            f"Keep the batch size with: adame run --set {key}.micro_batch_size={rows}"
        )
