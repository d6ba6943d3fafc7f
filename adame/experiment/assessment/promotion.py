"""Whether a challenger takes the alias `champion`, and the move itself."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from adame.data.names import listing
from adame.errors import AdameError
from adame.evaluation.display import interval, plus_minus, shortened, title
from adame.evaluation.figures import Figures
from adame.evaluation.report.measured import Difference
from adame.experiment.assessment.entrants import Entrant
from adame.experiment.tracking import registry
from adame.experiment.tracking.registry import CHAMPION, DIGEST_TAG, Version
from adame.experiment.tracking.store import Store
from adame.migrations.manifests import written_without_a_list
from adame.model.folder import MANIFEST, WRITTEN
from adame.provenance.storage import read_json


@dataclass(frozen=True)
class Promotion:
    name: str
    """The registered model."""
    challenger: str
    champion: str | None
    """The row of the version that held the alias before, if one did."""
    promoted: bool
    why: str
    version: int | None = None
    """The version that took the alias."""

    def __str__(self) -> str:
        if not self.promoted:
            return f"{self.challenger} was not promoted. {self.why}"
        return f"models:/{self.name}@{CHAMPION} is now version {self.version}. {self.why}"


def challenger_of(
    entrants: Sequence[Entrant],
    champion: Entrant | None,
    figures: Mapping[str, Figures],
    bars: Mapping[str, str],
) -> Entrant:
    """Of those that can stand, the one with the best worst domain. A tie goes to the last."""
    rivals = [entrant for entrant in entrants if entrant is not champion] or entrants
    return min(reversed(rivals), key=lambda rival: (rival.name in bars, figures[rival.name].lead))


def verdict(
    name: str,
    entrants: Sequence[Entrant],
    challenger: Entrant,
    champion: Entrant | None,
    figures: Mapping[str, Figures],
    gaps: Mapping[str, Difference],
    bars: Mapping[str, str],
) -> Promotion:
    """`gaps` are the challenger's figures less each other's, and `bars` say who cannot stand."""

    def decided(promoted: bool, why: str) -> Promotion:
        return Promotion(name, challenger.name, champion.name if champion else None, promoted, why)

    ours = figures[challenger.name]
    worst = f"worst-domain {title(ours.measure)} is {plus_minus(ours.lead)}"
    if challenger is champion:
        return decided(False, f"It is the {CHAMPION} already.")
    if challenger.name in bars:
        return decided(False, bars[challenger.name])
    if champion is None:
        # The models that were given beside it stand in, so that a first promotion is no easier.
        for rival in (entrant.name for entrant in entrants if entrant is not challenger):
            if rival not in bars and (worse := _clearly_worse(gaps[rival])):
                return decided(
                    False, f"Its {worst}, but it is clearly worse than {rival} in {worse}."
                )
        return decided(True, f"There was no {CHAMPION}. Its {worst}.")
    worse, theirs = _clearly_worse(gaps[champion.name]), figures[champion.name].lead
    against = f"Its {worst}, against {plus_minus(theirs)} for the {CHAMPION} {champion.name}"
    if ours.lead >= theirs:
        also = f" It is clearly worse in {worse}." * bool(worse)
        return decided(False, f"{against}, so it is no better.{also}")
    if worse:
        return decided(False, f"{against}, but it is clearly worse in {worse}.")
    return decided(True, f"{against}, and it is clearly worse in no domain.")


def _clearly_worse(gap: Difference) -> str:
    """The domains whose whole interval lies above zero, or an empty text."""
    each = gap.domains.items()
    return listing(f"{shortened(name, 40)} by {interval(by)}" for name, by in each if by.low > 0)


def promoted(
    store: Store, name: str, challenger: Entrant, champion: Entrant | None, run: str
) -> Version:
    """Register the challenger if it is no version of `name` yet, and give it the alias."""
    if (holder := registry.aliased(store, name)) != (champion and champion.version):
        raise AdameError(
            f"The {CHAMPION} became {holder} while the models were being assessed, so it was not "
            "moved. Run this again."
        )
    version, tags = challenger.version, {DIGEST_TAG: challenger.digest}
    with store.requesting(), TemporaryDirectory() as scratch:
        if version is None or version.name != name:
            folder, info = _as_exported(challenger, Path(scratch)), store.client.get_run(run).info
            model_id = registry.log_folder(store, info, name, folder, tags)
            version = registry.add_version(store, name, model_id, run, tags)
        store.client.set_registered_model_alias(name, CHAMPION, str(version.number))
    return version


def _as_exported(entrant: Entrant, copy: Path) -> Path:
    """Only what the export wrote is copied, since a user may have put data beside it."""
    folder = entrant.model.folder
    ours = {MANIFEST, WRITTEN, *entrant.model.manifest["files"]}
    if (folder / WRITTEN).exists():
        ours |= set(read_json(folder / WRITTEN)["files"])
    for file in filter(Path.is_file, folder.rglob("*")):
        if (name := file.relative_to(folder).as_posix()) in ours or written_without_a_list(name):
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy / name)
    return copy
