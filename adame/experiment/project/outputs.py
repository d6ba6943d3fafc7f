"""One replicate's stage outputs, each read when it is first used."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from adame.data.examples import Examples
from adame.data.inputs import Inputs
from adame.data.splits.partition import Partition
from adame.data.splits.splitting import UNSEEN
from adame.data.store import load_examples, load_inputs, load_partition
from adame.experiment.project.layout import Project, Step
from adame.methods.ensemble import Ensemble, Gate
from adame.methods.members import Member
from adame.methods.saving import load_ensembles, load_gate, load_members
from adame.provenance.storage import read_json

ROWS_FILE, TUNING_FILE = "rows.json", "tuning.json"


@dataclass(frozen=True)
class Outputs:
    project: Project
    replicate: int | None

    def folder(self, stage: str) -> Path:
        return Step.of(stage, self.replicate).folder(self.project)

    @cached_property
    def inputs(self) -> Inputs:
        """As the members get them: without the ids that only the training labels reveal."""
        inputs = load_inputs(self.folder("download"), self.project.home)
        if self.replicate is None or inputs.kind != "table":
            return inputs
        from adame.data.tables.identifiers import without_useless  # which needs pandas

        partition = self.partition
        return without_useless(inputs, partition.train_rows, partition.labels, partition.domains)

    @cached_property
    def examples(self) -> Examples:
        """These hold the test labels, so no stage that trains may use them."""
        return load_examples(self.folder("download"), self.project.home)

    @cached_property
    def partition(self) -> Partition:
        return load_partition(self.folder("split"))

    @cached_property
    def left_out(self) -> list[Partition]:
        """Under `split.leave_out: each`, one for each domain."""
        folder = self.folder("split") / UNSEEN
        count = len(list(folder.glob("*/partition.json")))
        return [load_partition(folder / str(number)) for number in range(count)]

    @cached_property
    def tuning(self) -> list[dict[str, Any]]:
        """For the fit itself, and then each of `left_out`: each tuned row's trials and choice."""
        return list(read_json(self.folder("tune") / TUNING_FILE)["fits"])

    @cached_property
    def pool(self) -> list[Member]:
        return load_members(self.folder("finetune"))

    @cached_property
    def q(self) -> Gate | None:
        """None, like `gate`, when there is one domain."""
        return load_gate(self.folder("train_q"), load_members(self.folder("train_q")))

    @cached_property
    def gate(self) -> Gate | None:
        trained = load_members(self.folder("distill"))
        return load_gate(self.folder("distill"), [*trained, *([self.q.member] if self.q else [])])

    @cached_property
    def earlier_members(self) -> list[Member]:
        """All that exist before `boost`."""
        return [*self.pool, *(gate.member for gate in (self.q, self.gate) if gate)]

    @cached_property
    def ensembles(self) -> dict[str, Ensemble]:
        trained = load_members(self.folder("boost"))
        return load_ensembles(self.folder("boost"), [*self.earlier_members, *trained])

    @cached_property
    def described(self) -> dict[str, Any]:
        """What each row ran, and with which params."""
        path = self.folder("boost") / ROWS_FILE
        return read_json(path)["rows"] if path.exists() else {}

    @cached_property
    def fits(self) -> list[tuple[dict[str, Ensemble], Partition]]:
        """The fit itself, then each that left a domain out."""
        fits = [(self.ensembles, self.partition)]
        for number, partition in enumerate(self.left_out):
            folder = self.folder("boost") / UNSEEN / str(number)
            fits.append((load_ensembles(folder, load_members(folder)), partition))
        return fits
