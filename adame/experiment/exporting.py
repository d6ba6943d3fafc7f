"""From a table row to a folder that `adame.load` opens, and to a model in MLflow's registry."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from adame.data.images.decoding import UnreadableImageError
from adame.data.inputs import schema_of
from adame.data.names import unknown_name
from adame.data.sources.joining import open_tables
from adame.data.sources.locations import locate
from adame.data.sources.table_files import find_tables
from adame.data.splits.partition import Partition
from adame.data.splits.splitting import UNSEEN
from adame.errors import InputError
from adame.evaluation.coverage import calibrate
from adame.evaluation.figures import Figures
from adame.evaluation.recommendation import NO_ADVICE, RECOMMENDED
from adame.evaluation.report.measured import advice, featured_method
from adame.experiment.params.sections import Params
from adame.experiment.project.freshness import changed_code, fresh_inputs
from adame.experiment.project.layout import Project, Step
from adame.experiment.project.outputs import Outputs
from adame.experiment.project.records import Record, lineage
from adame.experiment.refitting import as_evaluated, on_all_rows
from adame.experiment.reporting.replicates import Evaluated, load_replicate, load_replicates
from adame.experiment.tracking.evaluation_log import worst_key
from adame.experiment.tracking.publishing import hash_tags
from adame.experiment.tracking.registry import (
    DIGEST_TAG,
    Version,
    add_version,
    figure_tags,
    log_folder,
)
from adame.experiment.tracking.store import Store
from adame.experiment.tracking.tracker import sync
from adame.learners.base import Workspace
from adame.learners.sharing import for_one_batch
from adame.methods.ensemble import Ensemble
from adame.methods.scoring import BatchScores
from adame.model.cascade import Exit, fit_exits
from adame.model.manifest import Summary
from adame.model.monitoring import reference_of
from adame.model.names import Domains, spelt_labels
from adame.model.predictor import Predictor
from adame.provenance.imports import OUTSIDE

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
        raise unknown_name("--replicate", str(replicate), list(map(str, params.replicates)))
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


def model_of(
    chosen: Chosen, warn: Callable[[str], None], refit: bool = True
) -> tuple[Predictor, Summary]:
    """All that the row's folder is written from. With `refit`, dated rows all train the model."""
    outputs, data = chosen.outputs, chosen.params.data
    for record in (record for record in chosen.records if record.stage != "download"):
        if edited := [name for name in changed_code(record) if name.startswith(OUTSIDE)]:
            file = edited[0].removeprefix(OUTSIDE)
            raise InputError(f"{file} has changed since {record.step.name} ran. Run `adame run`.")
    if refit and outputs.partition.by_time:
        shipped = on_all_rows(outputs, chosen.params, chosen.method, warn)
    else:
        shipped = as_evaluated(outputs, chosen.method)
    partition, evaluation = shipped.partition, chosen.evaluated.evaluation
    ensemble, names = shipped.ensemble, partition.class_names
    if (rule := ensemble.rule.flagging) and rule.unmet:
        warn(rule.note)
    schema = schema_of(outputs.inputs, data.columns, partition.train_rows, partition.groups)
    schema = replace(schema, domain=data.domain_columns if ensemble.domain_known else ())
    workspace = for_one_batch(Workspace(cache=outputs.project.cache / "inputs"))
    try:
        exits = _exits(ensemble.pruned(), outputs, workspace)
    except UnreadableImageError as error:
        exits = ()
        warn(
            f"{error.name} cannot be read, so this model will not be faster with --fast. "
            "Export it where the images are."
        )
    gates = dict(zip(evaluation.domain_names, partition.clusters, strict=True))
    predictor = Predictor(
        ensemble,
        schema,
        names,
        names if outputs.examples.text_labels else spelt_labels(names),
        Domains(partition.domain_names, gates, required=ensemble.domain_known),
        calibrate(ensemble, partition),
        exits,
    )
    columns = (*(feature.name for feature in schema.features), schema.id, *schema.domain)
    errors, limits = _errors_and_limits(chosen, partition)
    summary = Summary(
        q=shipped.q,
        reference=reference_of(outputs.inputs, outputs.examples, partition),
        prior=partition.prior,
        errors=errors,
        limits=limits,
        splits=evaluation.methods[chosen.method].splits,
        delta=evaluation.delta,
        provenance=_provenance(chosen) | ({"refit": shipped.refit} if shipped.refit else {}),
        titles=_titles(chosen, [name for name in columns if name]),
    )
    return predictor, summary


def _titles(chosen: Chosen, names: list[str]) -> list[str]:
    """The columns as the training file spells them, if it is here."""
    data = chosen.params.data
    if not names:
        return names
    with suppress(InputError, OSError, IndexError):
        path = locate(data.path or "", chosen.outputs.project.home)
        table = next(open_tables(find_tables(path) or path, names, data.encoding, ()))
        return [table.title(table.positions(name)[0]) for name in names]
    return names


def _errors_and_limits(
    chosen: Chosen, partition: Partition
) -> tuple[list[float | None], list[float | None]]:
    """Of each domain that has a gate, which may stand for several of the data's."""
    evaluation = chosen.evaluated.evaluation
    gates = dict(zip(evaluation.domain_names, partition.clusters, strict=True))
    errors, limits, power = [], [], partition.task.power
    if chosen.split == UNSEEN:  # its figures are not of this model's domains
        chosen = replace(chosen, split=evaluation.split_names[-1])
    for gate in range(len(partition.domain_names)):
        parts = [part for name, part in chosen.figures.domains.items() if gates[name] == gate]
        rows = sum(part.n for part in parts)
        total = sum(part.n * part.error**power for part in parts)
        errors.append((total / rows) ** (1 / power) if rows else None)
        known = [part.limit for part in parts if part.limit is not None]
        of_errors = chosen.figures.measure == "error"  # no other limit adds up over a mixture
        limits.append(max(known) if of_errors and known and len(known) == len(parts) else None)
    return errors, limits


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
        "other_learners": _has_other_learners(chosen),
        "records": [asdict(earlier) for earlier in chosen.records],
    }


def _has_other_learners(chosen: Chosen) -> bool:
    """Whether other code than the installed trained the models, so that the card cannot vouch."""
    changed = (name for record in chosen.records for name in changed_code(record))
    return any(name.startswith("adame/learners/") for name in changed)


def _exits(ensemble: Ensemble, outputs: Outputs, workspace: Workspace) -> tuple[Exit, ...]:
    """Where `--fast` lets an input leave. A margin between logits needs a plain decision."""
    is_plain = not ensemble.domain_known and all(
        part is None for part in vars(ensemble.rule).values()
    )
    # The early steps skip folds, of which a refit has none. On a table they save no time.
    is_refit = any(member.refitted for member in ensemble.members)
    if not is_plain or ensemble.networks == 1 or is_refit or outputs.inputs.kind == "table":
        return ()
    # Models are surer of the rows that they learnt from, so these only make up a shortfall.
    partition, shuffled = outputs.partition, np.random.default_rng(0).permutation
    rows = np.append(shuffled(partition.eval_rows), shuffled(partition.train_rows))[:EXIT_ROWS]
    return tuple(fit_exits(ensemble, BatchScores(outputs.inputs, workspace), np.sort(rows)))


def log_model(
    store: Store, chosen: Chosen, manifest: Mapping[str, Any], folder: Path, register: str | None
) -> tuple[str, Version | None]:
    """Log `folder` as an output of the row's run. A model that is there is not sent again.

    Gives its address, and its version in the registry.
    """
    with store.requesting():
        sync(store)
        if (run := store.find(manifest["provenance"]["run"])) is None:
            raise InputError("it lacks the row's run, which `adame sync` logs again")
        record, run_id = chosen.evaluated.record, run.info.run_id
        tags = {DIGEST_TAG: manifest["digest"], "adame.row": chosen.row, **hash_tags(record)}
        model_id = log_folder(store, run.info, chosen.method, folder, tags)
        # The same point as the run has, which only links it to the model.
        point = worst_key(chosen.split), chosen.figures.worst, record.started
        store.client.log_metric(run_id, *point, model_id=model_id)
        tags |= figure_tags(chosen.split, chosen.figures)
        version = add_version(store, register, model_id, run_id, tags) if register else None
    return f"models:/{model_id}", version
