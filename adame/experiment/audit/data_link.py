"""The first link: the stored examples against their hash, and against the user's files."""

from collections.abc import Iterator

import numpy as np

from adame.data.examples import Examples
from adame.data.sources.locations import exists, locate
from adame.data.sources.registry import SOURCES, DataParams, load_source
from adame.data.sources.wilds.catalog import find_folder
from adame.errors import InputError
from adame.experiment.audit.findings import BrokenLinkError, Caveat
from adame.experiment.audit.links import restoring
from adame.experiment.audit.lockfile import Lock
from adame.experiment.params.sections import Params
from adame.experiment.project.freshness import data_files
from adame.experiment.project.paths import Project
from adame.experiment.project.records import Record


def check_data(lock: Lock, params: Params, record: Record, stored: Examples) -> Iterator[Caveat]:
    project, name = lock.project, params.data.path or record.dataset.get("name")
    if stored.digest != record.data_hash:
        problem = f"The stored examples have the hash {stored.digest}, not {record.data_hash}."
        raise BrokenLinkError("data", problem, restoring(lock, record))
    if not has_data(project, params.data):
        yield Caveat(f"{name} is not on this machine, so only the stored examples were checked.")
        return
    try:
        if data_files(project, params) == record.data_files:
            return
        if params.data.source not in SOURCES:  # `verify` runs none of the project's code
            raise BrokenLinkError("data", f"{name} has changed since it was read.", "adame run")
        current = load_source(
            params.data, project.home, params.smoke, lambda *_: None, project.file_hashes
        )
    except InputError as error:
        problem = f"{name} has changed since it was read, and is now refused. {error}"
        raise BrokenLinkError("data", problem, "adame run") from None
    if current.digest != stored.digest:
        problem = f"{name} has changed since it was read: {_change(stored, current)}."
        raise BrokenLinkError("data", problem, "adame run")
    yield Caveat(f"The bytes of {name} have changed since it was read, but no example has.")


def has_data(project: Project, data: DataParams) -> bool:
    """False in a clone that has the outputs, but not the files that they were read from."""
    if data.path and not exists(locate(data.path, project.home)):
        return False
    return data.source != "wilds" or find_folder(data, project.home).is_dir()


def _change(stored: Examples, current: Examples) -> str:
    if len(stored) != len(current):
        return f"it gives {len(current):,} examples, not {len(stored):,}"
    before, after = _columns(stored), _columns(current)
    changed = {part: before[part] != after[part] for part in before}
    rows = np.flatnonzero(np.any(list(changed.values()), axis=0))
    if not len(rows):
        return "its columns or its classes differ"
    parts = " and ".join(part for part, where in changed.items() if where[rows[0]])
    others = f", and {len(rows) - 1:,} more differ" if len(rows) > 1 else ""
    return f"example {rows[0] + 1:,} of {len(stored):,} has another {parts}{others}"


def _columns(examples: Examples) -> dict[str, np.ndarray]:
    labels, weights = examples.labels, examples.weights
    return {
        "input": examples.inputs.digests,
        "label": labels if examples.is_regression else np.array(examples.class_names)[labels],
        "weight": np.ones(len(labels)) if weights is None else weights,
        "domain": np.array(examples.domain_names)[examples.domains],
        "split": examples.splits,
        "group": examples.groups,
    }
