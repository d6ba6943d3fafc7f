"""From a table row to a folder that `adame.load` opens."""

import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from adame.arrays import Ints
from adame.data.images.decoding import UnreadableImageError
from adame.data.selection import unknown_name
from adame.data.splits.partition import Partition
from adame.data.tables.schema import schema_of
from adame.errors import InputError
from adame.evaluation.figures import Figures
from adame.experiment.params.sections import Params
from adame.experiment.project.freshness import fresh_inputs
from adame.experiment.project.outputs import Outputs
from adame.experiment.project.paths import Project
from adame.experiment.project.pipeline import Step
from adame.experiment.project.records import Record, lineage
from adame.experiment.reporting.replicates import Evaluated, featured_method, load_replicate
from adame.exported.cascade import fit_exits
from adame.exported.ensemble import BatchScores, LoadedEnsemble, probe
from adame.exported.folder import (
    ASSETS,
    MODELS,
    NAMES,
    PROFILE,
    is_model_folder,
    read_manifest,
    write_manifest,
)
from adame.exported.profile import Profile, embed
from adame.learners.base import Workspace
from adame.learners.model_files import write_arrays
from adame.learners.registry import load_model
from adame.learners.sharing import for_one_batch
from adame.methods.ensemble import Gate
from adame.methods.members import Member

EXIT_ROWS = 2000
_PROFILE_ROWS = 600  # of each domain


@dataclass(frozen=True, eq=False)
class Chosen:
    """One replicate of one table row."""

    params: Params
    outputs: Outputs
    evaluated: Evaluated
    records: list[Record]
    method: str
    split: str

    @property
    def row(self) -> str:
        return f"{self.method}/{self.split}"

    @property
    def figures(self) -> Figures:
        return self.evaluated.evaluation.methods[self.method].splits[self.split]


def choose(project: Project, params: Params, row: str | None, replicate: int | None) -> Chosen:
    """`row` is a row's id, or a method, which stands for its last split."""
    replicate = params.replicates[0] if replicate is None else replicate
    if replicate not in params.replicates:
        raise unknown_name("--replicate", str(replicate), [str(one) for one in params.replicates])
    fresh_inputs(project, replace(params, replicates=(replicate,)), Step("report"))
    outputs = Outputs(project, replicate)
    evaluated = load_replicate(outputs.folder("evaluate"))
    methods, splits = evaluated.evaluation.methods, evaluated.evaluation.split_names
    rows = {f"{method}/{split}": (method, split) for method in methods for split in splits}
    known = {method: (method, splits[-1]) for method in methods} | rows
    row = featured_method(evaluated.evaluation) if row is None else row
    if row not in known:
        raise unknown_name("--row", row, list(rows))
    return Chosen(params, outputs, evaluated, lineage(project, "evaluate", replicate), *known[row])


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield an empty folder that takes `target`'s place if the block succeeds."""
    target = target.resolve()
    if target.exists():
        names = {path.name for path in target.iterdir()} if target.is_dir() else {target.name}
        if names and not (is_model_folder(target) and names <= NAMES):
            raise InputError(
                f"{target} holds files that are no part of an exported model. Name a new folder."
            )
    scratch, old = (target.with_name(f".partial-{uuid.uuid4().hex[:8]}") for _ in range(2))
    try:
        scratch.mkdir(parents=True)
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror}. Name another folder.") from None
    try:
        yield scratch
        if target.exists():
            target.rename(old)
        scratch.rename(target)
        shutil.rmtree(old, ignore_errors=True)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def write_model(chosen: Chosen, folder: Path, warn: Callable[[str], None]) -> dict[str, Any]:
    """Fill `folder` with all that predicting needs, and return its manifest."""
    outputs, params = chosen.outputs, chosen.params
    ensemble, partition = outputs.ensembles[chosen.method], outputs.partition
    copier, classes = _Copier(folder), len(partition.class_names)
    active = ensemble.active or [0]

    content: dict[str, Any] = {
        "release": metadata.version("adame-ml"),
        "schema": schema_of(outputs.inputs, params.data.columns).as_json(),
        "class_names": partition.class_names,
        "ensemble": {
            "members": [copier.member(ensemble.members[index], classes) for index in active],
            "alpha": ensemble.alpha[:, active].tolist(),
            "gate": copier.gate(ensemble.gate),
        },
        "sources": {"q": copier.gate(outputs.q), **_sources(chosen)},
        "evaluation": _evaluation(chosen),
        "provenance": _provenance(chosen),
        "exits": [],
    }
    try:
        _sample_inputs(outputs, folder, content)
    except UnreadableImageError as error:
        warn(
            f"{error.name} cannot be read, so this model will not be faster with --fast, and "
            "cannot tell unfamiliar inputs. Export where the images are to get both."
        )
    write_manifest(folder, content)
    return read_manifest(folder)


class _Copier:
    """Copies each model once. A hard link would let an edit there damage the project."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._numbers: dict[str, int] = {}
        (folder / ASSETS).mkdir()

    def member(self, member: Member, outputs: int) -> dict[str, Any]:
        for trained in member.models:
            if trained.key not in self._numbers:
                number = self._numbers[trained.key] = len(self._numbers)
                load_model(trained.folder).bundle(self._folder / ASSETS)
                copy = self._folder / MODELS / str(number)
                shutil.copytree(trained.folder, copy, copy_function=shutil.copyfile)
        models = [self._numbers[trained.key] for trained in member.models]
        return {"name": member.name, "clip": member.clip, "outputs": outputs, "models": models}

    def gate(self, gate: Gate | None) -> dict[str, Any] | None:
        if gate is None:
            return None
        weight, bias = gate.head.weight.tolist(), gate.head.bias.tolist()
        return {"member": self.member(gate.member, len(bias)), "weight": weight, "bias": bias}


def _sources(chosen: Chosen) -> dict[str, Any]:
    """The domains that Q tells apart. Each may stand for a cluster of the data's own."""
    partition, evaluation = chosen.outputs.partition, chosen.evaluated.evaluation
    errors, limits = [], []
    for name in partition.domain_names:
        own = [one for d, one in chosen.figures.domains.items() if evaluation.experts[d] == name]
        rows, known = sum(one.n for one in own), [one.limit for one in own if one.limit is not None]
        errors.append(sum(one.n * one.error for one in own) / rows if rows else None)
        limits.append(max(known) if known and len(known) == len(own) else None)
    counts = np.bincount(partition.domains[partition.fit_rows])
    prior = (counts / counts.sum()).tolist()
    return {"names": partition.domain_names, "prior": prior, "errors": errors, "limits": limits}


def _evaluation(chosen: Chosen) -> dict[str, Any]:
    evaluation = chosen.evaluated.evaluation
    own = evaluation.methods[chosen.method]
    splits = {name: asdict(figures) for name, figures in own.splits.items()}
    return {"delta": evaluation.delta, "networks": own.networks, "splits": splits}


def _provenance(chosen: Chosen) -> dict[str, Any]:
    record = chosen.evaluated.record
    return {
        "row": chosen.row,
        "method": chosen.method,
        "split": chosen.split,
        "recipe": chosen.params.recipe,
        "smoke": chosen.params.smoke,
        "replicate": record.replicate,
        "run": chosen.evaluated.run_id(chosen.method),
        "data_hash": record.data_hash,
        "params_hash": record.params_hash,
        "code_hash": record.code_hash,
        "records": [asdict(one) for one in chosen.records],
    }


def _sample_inputs(outputs: Outputs, folder: Path, content: dict[str, Any]) -> None:
    """Run the copied models on some inputs, to place the exits and to profile the sources."""
    inputs, partition = outputs.inputs, outputs.partition
    workspace = for_one_batch(Workspace(cache=outputs.project.cache / "inputs"))
    ensemble = LoadedEnsemble.load(folder, content["ensemble"])
    # Models are surer of the rows that they learnt from, so these only make up a shortfall.
    rows = np.append(_shuffled(partition.eval_rows), _shuffled(partition.train_rows))[:EXIT_ROWS]
    if content["evaluation"]["networks"] > 1:
        exits = fit_exits(ensemble, BatchScores(inputs, workspace), np.sort(rows))
        content["exits"] = [asdict(step) for step in exits]
    rows = _profile_rows(partition, unseen=inputs.kind != "table")
    embedded = embed(probe(folder, content["sources"]), inputs, rows, workspace)
    write_arrays(folder / PROFILE, **vars(Profile.fit(embedded, partition.domains[rows])))


def _profile_rows(partition: Partition, unseen: bool) -> Ints:
    """A network's features differ on the rows that it learnt from. A table's columns do not."""
    rows = _shuffled(partition.rows_scored(0) if unseen else partition.fit_rows)
    domains = partition.domains[rows]
    return np.sort(np.hstack([rows[domains == one][:_PROFILE_ROWS] for one in np.unique(domains)]))


def _shuffled(rows: Ints) -> Ints:
    return np.random.default_rng(0).permutation(rows)
