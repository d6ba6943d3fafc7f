"""Adds up the time, memory and disk of a run, from a probe of each kind of job."""

import shutil
from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np
import psutil

from adame.data.examples import Examples
from adame.data.inputs import Images
from adame.data.sources.registry import Progress
from adame.experiment.params.sections import Params
from adame.experiment.planning.probes import Prober, Rates, resident_bytes
from adame.experiment.planning.rehearsal import Network, Planned, Rehearsal
from adame.experiment.project.paths import Project
from adame.hashing import digest
from adame.learners.base import Workspace
from adame.learners.frozen.learner import Frozen
from adame.learners.neural.networks import Cnn, Timm
from adame.learners.neural.pixels import CACHE_LIMIT, pixel_reader

_COPIES = 2  # of each output: in the project, and in DVC's cache
_DVC_BYTES_PER_SECOND = 2e8  # assumed, for hashing and copying an output
_CHECKPOINT = 6  # times the weights: with two moments each, and the old file until the new is whole
_BOOSTING = 4  # times the pool's scores


@dataclass(frozen=True)
class Needs:
    """Estimates for all replicates, on one device. Sizes are in bytes."""

    device: str
    seconds: float
    optional_seconds: float
    """The part of `seconds` that goes on jobs which may not run."""
    input_seconds: float
    """The part that goes on decoding or encoding the inputs, once for all jobs."""
    memory: int
    gpu_memory: int | None
    disk: int
    download: int
    warnings: list[str]


@dataclass
class Costs:
    rehearsal: Rehearsal
    prober: Prober
    examples: Examples
    imports: float
    """The seconds that all stages together take to start."""
    _rates: dict[str, Rates] = field(default_factory=dict)
    _decoding: dict[int, float] = field(default_factory=dict)
    """Seconds per image, by the side that it is resized to."""
    _gpu: tuple[str, int] | None = None
    """Its name and its memory, if the networks run on one."""

    def measure(self, progress: Progress) -> None:
        largest: dict[str, Planned] = {}
        for planned in self._jobs:
            known = largest.setdefault(_kind(planned), planned)
            if (planned.batch, planned.rows) > (known.batch, known.rows):
                largest[_kind(planned)] = planned
        for done, (kind, planned) in enumerate(largest.items()):
            progress("Timing a few steps", done, len(largest))
            if planned.training:
                self._rates[kind] = self.prober.network(planned)
            else:
                start = planned.job.start
                parent = self._of(self.rehearsal.jobs[start.key]) if start else None
                self._rates[kind] = self.prober.solver(planned, parent)
            for side in set(_sides(planned)) - set(self._decoding):
                self._decoding[side] = self._time_decoding(side)
        if any(one.training or isinstance(one.job.learner, Frozen) for one in self._jobs):
            self._gpu = _find_gpu()
        progress("Timing a few steps", len(largest), len(largest))

    def seconds(self, planned: Planned) -> float:
        rates, batch = self._of(planned), planned.batch
        trained, scored = _sides(planned) or (None, None)
        return (
            rates.fit.at(planned.rows)
            + planned.head_steps * self._fed(rates.head_step.at(batch), batch, trained)
            + planned.full_steps * self._fed(rates.full_step.at(batch), batch, trained)
            + planned.scored * self._fed(rates.score, 1, scored)
        )

    def needs(self, params: Params, project: Project, download: float) -> Needs:
        replicates = len(params.replicates)
        once = self._preparing() + self.imports
        optional = sum(self.seconds(one) for one in self._jobs if one.optional)
        hungriest = max(self._jobs, key=lambda one: (self._memory(one, True), self._memory(one)))
        needs = Needs(
            device=self._gpu[0] if self._gpu else "the CPU",
            seconds=once + replicates * self._replicate_seconds(),
            optional_seconds=replicates * optional,
            input_seconds=self._preparing(),
            memory=max(self._boosting_memory(), *map(self._memory, self._jobs)),
            gpu_memory=self._memory(hungriest, True) if self._gpu and hungriest.training else None,
            disk=round(self._shared_bytes(params) + replicates * self._replicate_bytes()),
            download=round(download),
            warnings=[],
        )
        room = self._gpu[1] if self._gpu else int(psutil.virtual_memory().total)
        needs.warnings.extend(self._too_large(params, room))
        if needs.disk > (free := shutil.disk_usage(project.cache).free):
            needs.warnings.append(
                f"The run needs {gigabytes(needs.disk)} of disk, and {gigabytes(free)} is free. "
                "Free some, move the project, or run fewer replicates."
            )
        return needs

    @property
    def _jobs(self) -> list[Planned]:
        return list(self.rehearsal.jobs.values())

    def _of(self, planned: Planned) -> Rates:
        return self._rates[_kind(planned)]

    def _time_decoding(self, side: int) -> float:
        images, clock = self.prober.sample.examples.inputs, self.prober.clock
        assert isinstance(images, Images)
        rows, began = np.arange(min(64, len(images))), clock()
        pixel_reader(images, side, Workspace())(rows)
        return (clock() - began) / len(rows)

    def _pixel_cache(self, side: int) -> int:
        """Its bytes, or 0 if the images stream from their files."""
        size = len(self.examples) * side * side * 3
        return size if size <= CACHE_LIMIT else 0

    def _fed(self, seconds: float, rows: int, side: int | None) -> float:
        """The time of a step with its reading, which overlaps with a GPU's work."""
        if side is None or self._pixel_cache(side):
            return seconds
        reading = rows * self._decoding[side]
        return max(seconds, reading) if self._gpu else seconds + reading

    def _encoders(self) -> list[Rates]:
        """One for each frozen encoder, whose features all of its heads share."""
        kind = self.examples.inputs.kind
        found = {}
        for one in reversed(self._jobs):  # The first probe of each is the one that encoded.
            if isinstance(one.job.learner, Frozen) and one.job.start is None:
                found[one.job.learner.encoder(kind)] = self._of(one)
        return list(found.values())

    def _preparing(self) -> float:
        decoding = sum(took for side, took in self._decoding.items() if self._pixel_cache(side))
        return len(self.examples) * (decoding + sum(rates.encode for rates in self._encoders()))

    def _replicate_seconds(self) -> float:
        sample, jobs = self.prober.sample, self.rehearsal.jobs
        scale = sample.count(sample.partition.fit_rows) / len(sample.partition.fit_rows)
        startup = max(rates.startup for rates in self._rates.values())
        return (
            sum(map(self.seconds, self._jobs))
            + sum(self._of(jobs[key]).score * rows for _, key, rows in self.rehearsal.rescored)
            + scale * sum(self.rehearsal.seconds.values())
            + self._model_bytes() / _DVC_BYTES_PER_SECOND
            + startup * len({one.stage for one in self._jobs})
        )

    def _memory(self, planned: Planned, gpu: bool = False) -> int:
        rates = self._of(planned)
        line = rates.gpu_memory if gpu else rates.memory
        parent = rates.stored.at(planned.rows) if planned.job.start and not gpu else 0
        return round(parent + line.at(_at_once(planned) if planned.training else planned.rows))

    def _boosting_memory(self) -> int:
        return round(resident_bytes() + _BOOSTING * self._member_bytes()["finetune"])

    def _member_bytes(self) -> Counter[str]:
        """Of the members' scores, by stage."""
        sample, sizes = self.prober.sample, Counter[str]()
        fit, evaluated = map(sample.count, (sample.partition.fit_rows, sample.partition.eval_rows))
        for stage, member in self.rehearsal.members:
            rows = evaluated + (0 if member.fit_scores is None else fit)
            sizes[stage] += 4 * rows * member.eval_scores.shape[1]
        return sizes

    def _model_bytes(self) -> float:
        return sum(self._of(one).stored.at(one.rows) for one in self._jobs)

    def _replicate_bytes(self) -> float:
        """In the job cache, and as outputs."""
        models = self._model_bytes()
        scores = sum(4 * one.scored * one.job.task.outputs for one in self._jobs)
        return (models + scores) + _COPIES * (models + self._member_bytes().total())

    def _shared_bytes(self, params: Params) -> float:
        sample = self.prober.sample.examples.inputs
        per_row = 64 + sum(rates.feature_bytes for rates in self._encoders())
        if isinstance(sample, Images) and params.data.source != "wilds":  # those are never copied
            some = sample.items[:: max(1, len(sample) // 64)]
            sizes = [len(one) if isinstance(one, bytes) else one.stat().st_size for one in some]
            per_row += _COPIES * float(np.mean(sizes))
        weights = max((self._of(one).stored.fixed for one in self._jobs if one.training), default=0)
        pixels = sum(map(self._pixel_cache, self._decoding))
        return len(self.examples) * per_row + pixels + _CHECKPOINT * weights

    def _too_large(self, params: Params, room: int) -> list[str]:
        """What to set for each section whose batch does not fit in memory."""
        keys = {id(one): f"finetune.families.{n}" for n, one in params.finetune.families.items()}
        keys[id(params.train_q.learner)] = "train_q.learner"
        found = {}
        for planned in self._jobs:
            needed = self._memory(planned, gpu=self._gpu is not None)
            if planned.training is None or needed <= 0.9 * room:
                continue
            rates, rows = self._of(planned), _at_once(planned)
            line = rates.gpu_memory if self._gpu else rates.memory
            while rows > 2 and line.at(rows) > 0.8 * room:
                rows = max(2, rows // 2)
            key = f"{keys[id(planned.job.learner)]}.{'adapt' if planned.job.start else 'train'}"
            found[key] = (
                f"A batch of {_at_once(planned)} needs about {gigabytes(needed)}, and there is "
                f"{gigabytes(room)}. Keep the batch size with: "
                f"adame run --set {key}.micro_batch_size={rows}"
            )
        return list(found.values())


def gigabytes(size: float) -> str:
    return f"{size / 1e6:,.0f} MB" if size < 1e9 else f"{size / 1e9:,.1f} GB"


def _kind(planned: Planned) -> str:
    """Jobs of one kind take the same time per row."""
    job, training = planned.job, planned.training
    if training is None:
        task = job.task
        how = (type(task.objective).__name__, task.outputs, task.effort, job.start is None)
        return digest(type(job.learner).__name__, job.learner, how)
    assert isinstance(job.learner, Network)
    usual = type(job.learner)()
    network = replace(job.learner, train=usual.train, adapt=usual.adapt)
    if isinstance(network, Timm):
        network = replace(network, pretrained=False)
    return digest(network, training.last_blocks, training.optimiser, training.micro_batch_size)


def _at_once(planned: Planned) -> int:
    limit = planned.training and planned.training.micro_batch_size
    return min(limit or planned.batch, planned.batch)


def _sides(planned: Planned) -> tuple[int, ...]:
    """Those of the images that a network trains on and scores. Empty for other learners."""
    learner = planned.job.learner
    if isinstance(learner, Timm):
        from adame.learners.neural.image_networks import TimmArchitecture

        architecture = TimmArchitecture.named(learner.model, learner.size, learner.test_size)
        return architecture.size, architecture.test_size
    return (learner.size, learner.size) if isinstance(learner, Cnn) else ()


def _find_gpu() -> tuple[str, int] | None:
    import torch

    if not torch.cuda.is_available():
        return None
    properties = torch.cuda.get_device_properties(torch.cuda.current_device())
    return f"one {properties.name}", int(properties.total_memory)
