"""What the page says of where a row came from. `adame trace` says more, from the whole project."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from adame.experiment.project.pipeline import Step, ancestors
from adame.experiment.project.records import Record
from adame.experiment.reporting.replicates import Evaluated

_ABSOLUTE = re.compile(r"(?:[/~\\]|[A-Za-z]:[/\\]).*?([^/\\]*)[/\\]*", re.DOTALL)
_ADDRESSES = ("data.mirror",)  # one may hold a token, and none decides a figure


@dataclass(frozen=True)
class Link:
    stage: str
    runs: list[str]
    """For each replicate, like `hashes`."""
    hashes: list[str]
    """Of what the stage computed."""


def links(replicates: Sequence[Evaluated], run_id: Callable[[str], str]) -> list[Link]:
    """The stages that the evaluations read, from the data onwards."""
    found = []
    for stage in ancestors("evaluate")[:-1]:
        read = [(one.record, Step.of(stage, one.replicate).name) for one in replicates]
        if all(name in record.upstream for record, name in read):
            runs = [run_id(record.upstream[name]) for record, name in read]
            found.append(Link(stage, runs, [record.inputs.get(name, "") for record, name in read]))
    return found


def public_params(record: Record) -> dict[str, str]:
    """The params that are set, with nothing that says where this machine keeps its files."""
    shown = {}
    for key, value in record.params.items():
        if value is None or key in _ADDRESSES:
            continue
        if not isinstance(value, str):
            shown[key] = json.dumps(value, ensure_ascii=False)
        else:
            shown[key] = f"…/{path[1]}" if (path := _ABSOLUTE.fullmatch(value)) else value
    return shown
