"""AdaME's boosting rounds, read from `boost` so that the report needs no other stage's files."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from adame.errors import InputError
from adame.storage import read_json

FILE = "rounds.json"


@dataclass(frozen=True)
class Offer:
    """A candidate of the weak learner, and what F would be with it in the pool."""

    name: str
    penalty: float
    objective: float


@dataclass(frozen=True)
class RoundSummary:
    index: int
    objective: float
    losses: dict[str, float]
    mixture: dict[str, float]
    worst_domain: str
    candidates: list[Offer]
    decision: str
    bound: float | None


def load_rounds(folder: Path) -> tuple[list[RoundSummary], list[float] | None]:
    """The rounds and `worth_of_domain`. There are neither if `adame` was not among the methods."""
    if not (folder / FILE).exists():
        return [], None
    content = read_json(folder / FILE)
    try:
        rounds = [_summary(entry, content["domains"]) for entry in content["rounds"]]
        return rounds, content.get("worth_of_domain")
    except (LookupError, TypeError, ValueError):
        raise InputError(f"{folder / FILE} is damaged. Run `adame boost`.") from None


def _summary(entry: dict[str, Any], names: list[str]) -> RoundSummary:
    return RoundSummary(
        index=entry["index"],
        objective=entry["objective"],
        losses=dict(zip(names, entry["losses"], strict=True)),
        mixture=dict(zip(names, entry["mixture"], strict=True)),
        worst_domain=entry["worst_domain"],
        candidates=[Offer(c["name"], c["penalty"], c["objective"]) for c in entry["candidates"]],
        decision=entry["decision"],
        bound=entry["bound"],
    )
