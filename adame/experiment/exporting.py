"""From a table row to a folder that `adame.load` opens."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from adame.data.images.decoding import UnreadableImageError
from adame.data.selection import unknown_name
from adame.data.sources.locations import locate
from adame.data.splits.splitting import UNSEEN
from adame.data.tables.formats import open_table
from adame.data.tables.schema import schema_of
from adame.errors import InputError
from adame.evaluation.coverage import calibrate
from adame.evaluation.figures import Figures
from adame.evaluation.recommendation import NO_ADVICE, RECOMMENDED
from adame.evaluation.report.measured import advice, featured_method
from adame.experiment.audit.links import changed_code
from adame.experiment.params.sections import Params
from adame.experiment.project.freshness import fresh_inputs
from adame.experiment.project.outputs import Outputs
from adame.experiment.project.paths import Project
from adame.experiment.project.pipeline import Step
from adame.experiment.project.records import Record, lineage
from adame.experiment.reporting.replicates import Evaluated, load_replicate, load_replicates
from adame.exported.cascade import fit_exits
from adame.exported.ensemble import Reader
from adame.exported.folder import PROFILE
from adame.exported.profile import profile_of
from adame.exported.writing import Sources, begin_folder, finish_folder
from adame.imports import OUTSIDE
from adame.learners.base import Workspace
from adame.learners.model_files import write_arrays
from adame.learners.sharing import for_one_batch
from adame.methods.scoring import BatchScores

EXIT_ROWS = 2000


@dataclass(frozen=True, eq=False)
class Chosen:
    """One replicate of one table row."""

    params: Params
    outputs: Outputs
    evaluated: Evaluated
    records: list[Record]
    method: str
    split: str
    warning: str | None = None
    """That the row clearly lost."""

    @property
    def row(self) -> str:
        return f"{self.method}/{self.split}"

    @property
    def figures(self) -> Figures:
        return self.evaluated.evaluation.methods[self.method].splits[self.split]


def choose(project: Project, params: Params, row: str | None, replicate: int | None) -> Chosen:
    """`row` is a row's id, `recommended`, or a method, which stands for its last split."""
    replicate = params.replicates[0] if replicate is None else replicate
    if replicate not in params.replicates:
        raise unknown_name("--replicate", str(replicate), [str(one) for one in params.replicates])
    fresh_inputs(project, replace(params, replicates=(replicate,)), Step("report"))
    outputs = Outputs(project, replicate)
    evaluated = load_replicate(outputs.folder("evaluate"))
    methods, splits = evaluated.evaluation.methods, evaluated.evaluation.split_names
    rows = {f"{method}/{split}": (method, split) for method in methods for split in splits}
    known = {method: (method, splits[-1]) for method in methods} | rows
    best, lost = None, dict[str, str]()
    # The advice needs every replicate, and any other row only its own.
    with suppress(*[InputError] * (row != RECOMMENDED)):
        fresh_inputs(project, params, Step("report"))
        best, lost = advice(load_replicates(project, params.replicates))
    if row == RECOMMENDED and best is None:
        raise InputError(f"{NO_ADVICE} Name a row, such as {list(rows)[-1]}.")
    row = best.row if best and row == RECOMMENDED else row or featured_method(evaluated.evaluation)
    if row not in known:
        raise unknown_name("--row", row, [*rows, RECOMMENDED])
    method, split = known[row]
    warning = best and method in lost and f"{lost[method]} `--row {RECOMMENDED}` takes {best.row}."
    records = lineage(project, "evaluate", replicate)
    return Chosen(params, outputs, evaluated, records, method, split, warning or None)


def write_model(chosen: Chosen, folder: Path, warn: Callable[[str], None]) -> dict[str, Any]:
    """Fill `folder` with all that predicting needs, and return its manifest."""
    outputs, params = chosen.outputs, chosen.params
    for record in (one for one in chosen.records if one.stage != "download"):
        if edited := [name for name in changed_code(record) if name.startswith(OUTSIDE)]:
            file = edited[0].removeprefix(OUTSIDE)
            raise InputError(f"{file} has changed since {record.step.name} ran. Run `adame run`.")
    schema, evaluation = schema_of(outputs.inputs, params.data.columns), chosen.evaluated.evaluation
    ensemble = outputs.ensembles[chosen.method]
    content = begin_folder(
        folder,
        ensemble,
        outputs.q,
        schema=replace(schema, domain=params.data.domain_columns),
        class_names=outputs.partition.class_names,
        sources=_sources(chosen),
        splits=evaluation.methods[chosen.method].splits,
        delta=evaluation.delta,
        provenance=_provenance(chosen),
        calibration=calibrate(ensemble, outputs.partition),
    )
    try:
        _sample_inputs(outputs, folder, content)
    except UnreadableImageError as error:
        warn(
            f"{error.name} cannot be read, so this model will not be faster with --fast, and "
            "cannot tell unfamiliar inputs. Export where the images are to get both."
        )
    optional = [name for name in (schema.id, *content["schema"]["domain"]) if name]
    titles = _titles(chosen, [*(feature.name for feature in schema.features), *optional])
    return finish_folder(folder, content, titles)


def _titles(chosen: Chosen, names: list[str]) -> list[str]:
    """The columns as the training file spells them, if it is here."""
    data = chosen.params.data
    if not names:
        return names
    with suppress(InputError, OSError, IndexError):
        table = open_table(
            locate(data.path or "", chosen.outputs.project.home), names, data.encoding
        )
        return [table.title(table.positions(name)[0]) for name in names]
    return names


def _sources(chosen: Chosen) -> Sources:
    partition, evaluation = chosen.outputs.partition, chosen.evaluated.evaluation
    errors, limits, power = [], [], 1 if partition.class_names else 2
    if chosen.split == UNSEEN:  # its figures are not of this model's sources
        chosen = replace(chosen, split=evaluation.split_names[-1])
    for name in partition.domain_names:
        own = [one for d, one in chosen.figures.domains.items() if evaluation.experts[d] == name]
        rows, known = sum(one.n for one in own), [one.limit for one in own if one.limit is not None]
        total = sum(one.n * one.error**power for one in own)
        errors.append((total / rows) ** (1 / power) if rows else None)
        of_errors = chosen.figures.measure == "error"  # no other limit adds up over a mixture
        limits.append(max(known) if of_errors and known and len(known) == len(own) else None)
    gates = dict(zip(evaluation.domain_names, partition.clusters, strict=True))
    return Sources(partition.domain_names, partition.prior, errors, limits, gates)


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
    reader = Reader(folder)
    ensemble = reader.ensemble(content["ensemble"])
    # Models are surer of the rows that they learnt from, so these only make up a shortfall.
    shuffled = np.random.default_rng(0).permutation
    rows = np.append(shuffled(partition.eval_rows), shuffled(partition.train_rows))[:EXIT_ROWS]
    plain = not ensemble.told and all(part is None for part in vars(ensemble.rule).values())
    if plain and content["evaluation"]["networks"] > 1:  # the margins are between logits
        exits = fit_exits(ensemble, BatchScores(inputs, workspace), np.sort(rows))
        content["exits"] = [asdict(step) for step in exits]
    profile = profile_of(reader.probe(content["sources"]), inputs, partition, workspace)
    write_arrays(folder / PROFILE, **vars(profile))
