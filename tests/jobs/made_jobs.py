"""Small jobs, and a watcher that writes down what it hears."""

from dataclasses import dataclass, field, replace

import numpy as np

from adame.jobs.job import Job
from adame.jobs.queue import Watcher
from adame.learners.base import Labels, Task
from adame.learners.tabular.linear import Linear
from tests.learners.network_tasks import bars, small_cnn
from tests.learners.toy_tasks import CLASSES, toy


def table_job(name="table", first=0, last=80):
    inputs, labels, _ = toy("table")
    rows = np.arange(first, last)
    return Job(name, Linear(), Task(inputs, rows, Labels(labels[rows]), CLASSES, 0), np.arange(120))


def image_job(name="images", seed=0, **training):
    return Job(name, small_cnn(**training), replace(bars(), seed=seed), np.arange(48))


def model_bytes(result):
    folder = result.trained.folder
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@dataclass
class Diary(Watcher):
    steps: dict = field(default_factory=dict)
    events: list = field(default_factory=list)

    def queued(self, jobs):
        self.events.append(("queued", [job.name for job in jobs]))

    def stepped(self, job, done, total):
        self.steps.setdefault(job.name, []).append(done)

    def finished(self, job, result):
        self.events.append(("reused" if result.reused else "trained", job.name))
