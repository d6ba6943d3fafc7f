"""What decides each stage's result, and whether its outputs still follow from that.

A result rests on the params, the data, the code with its libraries, and any pretrained weights.
"""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from adame.data.schema import Kind
from adame.data.sources.fingerprint import fingerprint
from adame.errors import InputError
from adame.experiment.params.sections import PLACES, Params, flatten, read_params
from adame.experiment.project.layout import STAGES, TUNE, Project, Step, sections
from adame.experiment.project.records import PROVENANCE, RESTORE, Record, require_record
from adame.jobs.origin import learner_targets, learner_weights, named_files
from adame.learners.registry import AnyLearner
from adame.methods.overrides import Keys, with_value
from adame.methods.params import FitParams
from adame.methods.registry import method_code
from adame.provenance.hashing import digest, digest_file
from adame.provenance.imports import Code, current, follow
from adame.provenance.storage import write_json

_FIT_ROWS = (TUNE, "boost")
"""The stages that fit each row under its own params."""
_ORIGINS = ("model", "estimator", "pretrained")
"""The keys of a learner that decide which code or weights it starts from."""


def params_hash(values: Mapping[str, Any]) -> str:
    return digest({key: value for key, value in values.items() if key not in PLACES})


def changed_params(project: Project, record: Record, params: Params) -> list[str]:
    """The keys whose value in `params` is not the one that `record` was made with.

    A key that only one of them knows was not edited: if it is a learner's, `kind` differs too.
    Nor was a key whose default has changed since.
    """
    current = flatten(params, sections(record.stage))
    shared = (key for key in current if key in record.params and key not in PLACES)
    of_report = STAGES["report"].params
    if keys := [key for key in shared if current[key] != record.params[key]]:
        with suppress(InputError):
            # The report's folder goes into git, and holds no copy of the file.
            step = (
                Step("evaluate", params.replicates[0]) if record.stage == "report" else record.step
            )
            then = read_params(step.folder(project) / PROVENANCE / "params.yaml")
            read_today = flatten(then, sections(record.stage))
            return [key for key in keys if current[key] != read_today.get(key) or key in of_report]
    return keys


def data_files(project: Project, params: Params) -> str:
    return fingerprint(params.data, project.home, project.file_hashes)


def write_fingerprints(project: Project, params: Params) -> None:
    """A small file per stage for DVC to depend on, since installed code has no path to list."""
    data = data_files(project, params)
    for stage, spec in STAGES.items():
        path = project.output("fingerprint") / f"{stage}.json"
        if stage == TUNE and not params.is_tuned:  # so that no other change makes it run
            write_json(path, {})
            continue
        code = stage_code(params, stage)
        content = {
            "code": digest(code.hashes),
            "libraries": code.versions,
            "weights": stage_weights(params, stage),
            "params": params_hash(flatten(params, spec.params)),
            **({"data": data} if stage == "download" else {}),
        }
        write_json(path, content)


def prune_replicates(project: Project, params: Params) -> None:
    """Remove the outputs of replicates that `params.yaml` no longer lists. DVC leaves them."""
    for stage in (name for name, spec in STAGES.items() if spec.replicated):
        for folder in project.output(stage).glob("*"):
            if folder.name.isdecimal() and int(folder.name) not in params.replicates:
                shutil.rmtree(folder)


def fresh_inputs(project: Project, params: Params, step: Step) -> dict[str, Record]:
    """The records of all steps that `step` reads, or an error that names the first to run."""
    records: dict[str, Record] = {}

    def check(needed: Step) -> Record:
        if needed.name not in records:
            inputs = {
                earlier.name: check(earlier).content_hash
                for earlier in needed.needs(params.replicates, params.is_tuned)
            }
            record = require_record(project, needed)
            if keys := changed_params(project, record, params):
                raise _stale(needed, f"{', '.join(keys[:3])} changed in params.yaml")
            if moved := [name for name in inputs if inputs[name] != record.inputs.get(name)]:
                raise _stale(needed, f"the output of {moved[0]} changed")
            _check_files(project, record)
            records[needed.name] = record
        return records[needed.name]

    return {need.name: check(need) for need in step.needs(params.replicates, params.is_tuned)}


def check_data(project: Project, params: Params, download: Record) -> None:
    """Refuse to go on from examples whose files have changed. Files that are gone have not."""
    found = download.data_files
    with suppress(InputError):
        found = data_files(project, params)
    if found != download.data_files:
        raise _stale(download.step, "the data changed")


def _check_files(project: Project, record: Record) -> None:
    """Before any is read, since a damaged array may read without an error and change a result."""
    for name, expected in record.outputs.items():
        file = record.step.folder(project) / name
        if not (file.is_file() and digest_file(file) == expected):
            shown = file.relative_to(project.root).as_posix()
            raise InputError(f"{shown} is {'damaged' if file.exists() else 'missing'}. {RESTORE}")


def _stale(step: Step, cause: str) -> InputError:
    return InputError(
        f"The output of {step.name} is out of date: {cause} after it ran. "
        f"Run `{step.command}` first, or `adame run` for every stage."
    )


def stage_code(params: Params, stage: str) -> Code:
    """What the stage imports, with the data loader, learners and methods that it uses."""
    return follow([f"adame_stages.{stage}", *_named(params, stage)])


def outside_code(params: Params) -> dict[str, bytes]:
    """That of all stages, so that any stage's `source.zip` can make the whole table again."""
    return plugin_code(params).outside


def plugin_code(params: Params) -> Code:
    named = (name for stage in STAGES for name in _named(params, stage))
    return follow(name for name in named if not name.startswith("adame."))


def stage_weights(params: Params, stage: str, kind: Kind | None = None) -> dict[str, str | None]:
    """The revision of each pretrained model and file that its learners or its rows name."""
    found = [learner_weights(learner, kind) for learner in _learners(params, stage)]
    if stage in _FIT_ROWS:
        found += (named_files(entry.choices) for entry in params.entries)
    return {name: revision for weights in found for name, revision in weights.items()}


def _named(params: Params, stage: str) -> list[str]:
    methods = [code for entry in params.entries for code in method_code(entry.method)]
    by_stage = {"download": [params.data.code], **dict.fromkeys(_FIT_ROWS, methods)}
    learners = (name for learner in _learners(params, stage) for name in learner_targets(learner))
    return [*by_stage.get(stage, ()), *learners]


def _learners(params: Params, stage: str) -> list[AnyLearner]:
    if stage in ("train_q", "distill"):
        return [params.train_q.learner]
    varied = any(entry.params for entry in params.entries) or params.is_tuned
    if stage == TUNE or (stage == "boost" and (varied or params.split.leave_out == "each")):
        fits = (_fit_with(params, given) for entry in params.entries for given in entry.choices)
        return [
            learner
            for fit in (params.fit, *fits)
            for learner in (*fit.finetune.families.values(), fit.train_q.learner)
        ]
    return list(params.finetune.families.values()) if stage in ("finetune", "boost") else []


def _fit_with(params: Params, given: Mapping[str, Any]) -> FitParams:
    """With the models that a row's params name. Applying them all would run the row's plugin."""
    fit = params.fit
    for key, value in _origins(given):
        for place in Keys(fit, fit.finetune.families)[key]:
            with suppress(InputError):  # the stage refuses it, by its key
                fit = with_value(fit, place, value)
    return fit


def _origins(given: Mapping[str, Any], section: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in given.items():
        key = f"{section}{name}"
        last = key.rpartition(".")[2]
        if isinstance(value, Mapping):
            yield from _origins(value, f"{key}.")
        elif last in _ORIGINS and isinstance(value, bool if last == "pretrained" else str):
            yield key, value


def changed_code(record: Record) -> list[str]:
    """The files that decide the stage's result, and that are not installed as they ran."""
    return [name for name, was in record.code.items() if digest(current(name)) != was]
