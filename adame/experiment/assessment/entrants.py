"""The models that are assessed: exported folders and versions in MLflow's registry."""

import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, TypeAlias

from adame.core.requirement import Flagging
from adame.data.streams import Warn
from adame.errors import InputError
from adame.experiment.tracking import registry
from adame.experiment.tracking.registry import Version
from adame.experiment.tracking.store import Store
from adame.model.loading import LoadedModel

Given: TypeAlias = str | os.PathLike[str] | LoadedModel


@dataclass(frozen=True)
class Requirement:
    rule: Flagging
    positive: str


@dataclass(frozen=True, eq=False)
class Entrant:
    name: str
    model: LoadedModel
    version: Version | None = None

    @property
    def digest(self) -> str:
        """The hash of the model's manifest, which holds that of each of its files."""
        return str(self.model.manifest["digest"])

    @property
    def params(self) -> Mapping[str, Any]:
        """Those of its project, by dotted key. An estimator's folder has none."""
        return self._records[-1]["params"] if self._records else {}

    @property
    def training_files(self) -> set[str]:
        """The fingerprint of the files that its project read."""
        return {record.get("data_files", "") for record in self._records} - {""}

    @property
    def figures(self) -> Mapping[str, Any]:
        """Its own `Figures` on its last split, as its manifest has them."""
        return next(reversed(self.model.manifest["evaluation"]["splits"].values()), {})

    @property
    def last_time(self) -> str | None:
        """The time up to which it learnt, if its data was dated."""
        if refit := self.model.manifest["provenance"].get("refit"):
            return str(refit["exported"]["end"])
        periods = self.figures.get("periods")
        return periods[0]["start"] if periods else None

    @property
    def _records(self) -> list[dict[str, Any]]:
        return list(self.model.manifest["provenance"].get("records", []))


def requirement_of(entrants: Sequence[Entrant]) -> Requirement | None:
    """That of the last model which has one. All are held to it."""
    for model in (entrant.model for entrant in reversed(entrants)):
        if rule := model.ensemble.rule.flagging:
            return Requirement(rule, model.class_names[rule.positive])
    return None


def open_entrants(
    models: Sequence[Any],
    columns: Sequence[str],
    promote: str | None,
    store: Store,
    scratch: Path,
    load: Callable[[Path], LoadedModel],
    warn: Warn,
) -> tuple[list[Entrant], Entrant | None]:
    """The models, and the champion of `promote`, which comes first unless it is among them."""

    def opened(given: object) -> Entrant:
        if isinstance(given, str) and given.startswith(registry.SCHEME):
            given = registry.version_at(store, given)
        if isinstance(given, Version):
            folder = registry.download(store, given, Path(mkdtemp(dir=scratch)))
            return Entrant(str(given), load(folder), given)
        if not isinstance(given, str | os.PathLike | LoadedModel):
            raise InputError(
                f"Cannot assess a {type(given).__name__}. Give the folder that its `save` wrote, "
                "or its predictions as a column."
            )
        model = copy(given) if isinstance(given, LoadedModel) else load(Path(given))
        entrant = Entrant(Path(os.path.normpath(model.folder)).name, model)
        same = registry.versions_of(store, promote, entrant.digest) if promote else []
        return replace(entrant, version=holder if holder in same else next(iter(same), None))

    holder = registry.aliased(store, promote) if promote else None
    entrants = list(map(opened, models))
    if holder and holder not in (entrant.version for entrant in entrants):
        entrants.insert(0, opened(holder))
    for entrant in entrants:
        entrant.model.warn = warn
    entrants = _named_apart(entrants, columns)
    return entrants, next((e for e in entrants if holder and e.version == holder), None)


def _named_apart(entrants: Sequence[Entrant], columns: Sequence[str]) -> list[Entrant]:
    """Models that share a name, with each other or with a column, are numbered in order."""
    counts, numbers = Counter([*columns, *(entrant.name for entrant in entrants)]), Counter[str]()
    named = []
    for entrant in entrants:
        numbers[entrant.name] += 1
        numbered = f"{entrant.name} ({numbers[entrant.name]})"
        named.append(replace(entrant, name=numbered) if counts[entrant.name] > 1 else entrant)
    return named
