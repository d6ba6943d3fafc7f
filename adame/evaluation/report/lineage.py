"""What the page says of where a row came from. `adame trace` says more, from the whole project."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from adame.evaluation.report.measured import Measured, Origin

_ABSOLUTE = re.compile(r"(?:[/~\\]|[A-Za-z]:[/\\]).*?([^/\\]*)[/\\]*", re.DOTALL)
_ADDRESSES = ("data.mirror",)  # one may hold a token, and none decides a figure


@dataclass(frozen=True)
class Link:
    stage: str
    runs: list[str]
    """For each replicate, like `hashes`."""
    hashes: list[str]
    """Of what the stage computed."""


def links(replicates: Sequence[Measured], run_id: Callable[[str], str]) -> list[Link]:
    """The stages that the evaluations read, from the data onwards."""
    records = [one.record for one in replicates if not isinstance(one.record, Origin)]
    found: dict[str, Link] = {}
    for record in records:
        for step, run in record.upstream.items():
            link = found.setdefault(stage := step.partition("@")[0], Link(stage, [], []))
            link.runs.append(run_id(run))
            link.hashes.append(record.inputs.get(step, ""))
    return [link for link in found.values() if len(link.runs) == len(records)]


def public_params(params: Mapping[str, Any]) -> dict[str, str]:
    """The params that are set, with nothing that says where this machine keeps its files."""
    shown = {}
    for key, value in params.items():
        if value is None or key in _ADDRESSES:
            continue
        if not isinstance(value, str):
            shown[key] = json.dumps(value, ensure_ascii=False)
        else:
            shown[key] = f"…/{path[1]}" if (path := _ABSOLUTE.fullmatch(value)) else value
    return shown
