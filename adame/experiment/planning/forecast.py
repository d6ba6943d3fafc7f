"""The plan of a whole run: its jobs, and the time, memory and disk that they need here.

Time and memory come from a few steps of each network on growing batches, or from whole fits of any
other learner on growing samples, extended by a straight line. The disk holds each model three
times: in the job cache, the stage's output and DVC's cache. A WILDS data set that is not downloaded
yet is replaced by made-up examples of about its size.
"""

import io
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import numpy as np
from PIL import Image
from rich.filesize import decimal

from adame.data.examples import Examples
from adame.data.inputs import Images, Texts
from adame.data.selection import cap_domains, smoke_sample
from adame.data.sources.registry import Progress
from adame.data.sources.wilds.catalog import find_benchmark
from adame.experiment.params.sections import Params
from adame.experiment.planning.probes import Clock, Probe, gpu
from adame.experiment.planning.rehearsal import Planned, Rehearsal
from adame.experiment.project.layout import steps
from adame.learners.base import Workspace
from adame.learners.neural.pixels import cache_room
from adame.methods.clock import SHARES

_FORKED_START = 0.25
"""What a stage that `adame run` forks spends on its checks and its run, against the imports."""
_START = "import adame.experiment.stage_run, mlflow.store.tracking.sqlalchemy_store"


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
        kinds, jobs = (
            dict.fromkeys(planned.kind for planned in self.jobs.values()),
            self.jobs.values(),
        )
        with TemporaryDirectory() as scratch:
            workspace = Workspace(Path(scratch))
            for done, kind in enumerate(kinds, 1):
                alike = (planned for planned in jobs if planned.kind == kind)
                largest = max(alike, key=lambda planned: (planned.job.start is None, planned.rows))
                start = (
                    None if largest.training else largest.job.start
                )  # A new network takes as long.
                parent = self.probes[self.jobs[start.key].kind] if start else None
                self.probes[kind] = Probe(largest, parent, workspace, self.clock)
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
        for planned in self.jobs.values():
            planned.kind = planned.kind[:1]
        return self.measure(lambda *_: None, patience=0.05)

    def seconds(self, planned: Planned) -> float:
        probe = self.probes[planned.kind]
        cost = probe.at(planned.size)
        work, reading = (
            cost.fit + planned.scored * probe.score,
            planned.scored * bool(planned.training),
        )
        for phase in planned.phases:
            step = cost.head_step if phase.last_blocks == 0 else cost.full_step
            work += phase.steps * step * planned.batch / planned.size
            reading += phase.steps * planned.batch
        return (max if cost.gpu_memory else sum)([work, reading * self.decoding])

    def listed(self, planned: Planned) -> dict[str, Any]:
        count = sum(phase.steps for phase in planned.phases) if planned.training else None
        facts = {
            "stage": planned.stage,
            "name": planned.job.name,
            "rows": planned.rows,
            "steps": count,
        }
        seconds = self.seconds(planned) if self.probes else None
        return {**facts, "optional": planned.optional, "seconds": seconds}

    def needs(self, folder: Path, progress: Progress) -> dict[str, Any]:
        """For all replicates, on one device. Sizes are in bytes."""
        # In a short run, starting and logging the stages is half the time.
        began, jobs, replicates = self.clock(), self.jobs.values(), len(self.params.replicates)
        os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
        subprocess.run([sys.executable, "-Pc", _START])
        each = _FORKED_START if sys.platform == "linux" else 1.0
        # The 3 stand for the imports, DVC and the plots.
        starts = 3 + each * len(steps(range(replicates), self.params.is_tuned))
        seconds = (self.clock() - began) * starts + self.measure(progress)
        startup = max(probe.startup for probe in self.probes.values())
        seconds += replicates * startup * len({planned.stage for planned in jobs})

        costs = {planned: self.probes[planned.kind].at(planned.size) for planned in jobs}
        scores = sum(4 * planned.scored * planned.job.task.outputs for planned in jobs)
        per_row, inputs = 64 + sum(probe.input_bytes for probe in self.cached), self.sample.inputs
        if isinstance(inputs, Images) and self.params.data.source != "wilds":  # never copied
            some = inputs.items[:: max(1, len(inputs) // 64)]
            sizes = [
                len(image) if isinstance(image, bytes) else image.stat().st_size for image in some
            ]
            per_row += 2 * sum(sizes) / len(sizes)
        # A checkpoint has two moments per weight, and the old one stays until the new is whole.
        disk = 6 * max(cost.stored * bool(planned.training) for planned, cost in costs.items())
        # Models and scores lie in the job cache, in the outputs and in DVC's cache.
        disk += 3 * replicates * (sum(cost.stored for cost in costs.values()) + scores)
        disk += len(self.examples) * per_row
        large = [planned for planned in jobs if planned.training and costs[planned].share > 0.9]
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
            "optional_seconds": replicates
            * sum(self.seconds(planned) for planned in jobs if planned.optional),
            "input_seconds": self.preparing,
            "memory": round(max(cost.memory for cost in costs.values()) + 2 * scores),
            "gpu_memory": on_gpu or None,
            "disk": round(disk),
            "warnings": warnings,
        }

    def _too_large(self, planned: Planned) -> tuple[str, str]:
        """The job's section of the params, and what to set there."""
        keys = {id(v): f"finetune.families.{k}" for k, v in self.params.finetune.families.items()}
        key, probe = keys.get(id(planned.job.learner), "train_q.learner"), self.probes[planned.kind]
        key += ".adapt" if planned.job.start else ".train"
        rows = max((n for n in range(2, planned.size) if probe.at(n).share < 0.8), default=2)
        return key, (
            f"A batch of {planned.size} needs about {probe.at(planned.size).share:.0%} of the "
            f"memory. Keep the batch size with: adame run --set {key}.micro_batch_size={rows}"
        )


def can_fine_tune(examples: Examples, params: Params) -> bool:
    """With a `time_limit`, if the whole fit ends within the pool's share. Else, given a GPU."""
    if params.time_limit is None:
        from adame.learners.neural.device import check_gpu  # which imports torch

        check_gpu("auto")  # or an old driver would settle it, and still once that is updated
        return gpu() is not None
    split = replace(params.split, scheme="mixed")
    one_fit = replace(params, split=split, methods=("adame",), replicates=params.replicates[:1])
    return Forecast(examples, one_fit).roughly() <= SHARES["pool"] * params.time_limit


def _alike(field: str, domains: int, rows: int) -> dict[str, int]:
    return {f"{field}-{number}": rows // domains for number in range(domains)}


_REGIONS = {"Asia": 17_800, "Europe": 34_800, "Africa": 1600, "Americas": 21_000, "Oceania": 1600}
# Round figures: training rows by domain, evaluated rows, classes, an image's side in pixels or a
# text's words, and the archive's gigabytes.
_SHAPES = {
    "fmow": (_REGIONS, 65_000, 62, 224, 53.9),
    "camelyon17": (_alike("hospital", 3, 302_000), 154_000, 2, 96, 10.7),
    "iwildcam": (_alike("location", 243, 130_000), 73_000, 182, 560, 12.0),
    "waterbirds": ({"land": 3550, "water": 1250}, 7000, 2, 430, 0.5),
    "celebA": ({"not male": 94_500, "male": 68_300}, 40_000, 2, 200, 1.3),
    "amazon": (_alike("user", 1252, 245_500), 294_000, 5, 200, 2.0),
}


def stand_in(params: Params) -> tuple[Examples, int]:
    """The examples, and the bytes that the real ones take to download."""
    benchmark, rng = find_benchmark(params.data.dataset), np.random.default_rng(0)
    training, evaluated, classes, length, gigabytes = _SHAPES[benchmark.name]
    trained = np.repeat(np.arange(len(training)), list(training.values()))
    count = len(trained) + evaluated
    digests, file = np.arange(count).astype("S32"), io.BytesIO()
    pixels = rng.integers(96, 160, (length, length, 3), np.uint8)
    Image.fromarray(pixels).save(file, "PNG" if length <= 224 else "JPEG")
    images, texts = [file.getvalue()] * count, ["a good story " * (length // 3)] * count
    examples = Examples(
        inputs=Texts(digests, texts) if benchmark.images is None else Images(digests, images),
        labels=rng.integers(classes, size=count),
        domains=np.concatenate([trained, rng.choice(trained, evaluated)]),
        groups=np.arange(count),
        splits=np.repeat(["train", "test"], [len(trained), evaluated]),
        class_names=tuple(map(str, range(classes))),
        domain_names=tuple(training),
        official_splits=True,
    )
    if params.data.max_per_domain is not None:
        examples = cap_domains(examples, params.data.max_per_domain)
    return smoke_sample(examples) if params.smoke else examples, round(gigabytes * 1e9)
