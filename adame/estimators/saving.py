"""A fitted estimator as the folder that `adame export` writes."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from adame.data.inputs import Inputs
from adame.data.tables.schema import Schema
from adame.estimators.fitting import Fitted
from adame.evaluation.coverage import calibrate
from adame.evaluation.figures import Figures
from adame.evaluation.summary import held_out_figures
from adame.exported.folder import PROFILE
from adame.exported.profile import Profile, profile_of
from adame.exported.writing import Sources, begin_folder, finish_folder, replacing
from adame.learners.base import Workspace
from adame.learners.model_files import write_arrays
from adame.methods.ensemble import Ensemble, Gate


@dataclass(frozen=True, eq=False)
class Summary:
    """What a saved model says of its training rows, which the estimator does not keep."""

    class_names: tuple[str, ...]
    domain_names: tuple[str, ...]
    prior: list[float]
    held_out: Figures
    q: Gate | None
    profile: Profile
    replicate: int
    calibration: dict[str, Any]

    @classmethod
    def of(cls, fitted: Fitted, as_q_reads: Inputs) -> Self:
        trainer, q = fitted.context.trainer, fitted.context.q
        partition, ensemble = trainer.partition, fitted.ensemble
        figures = held_out_figures(ensemble, partition, trainer.aim_params)
        assert figures is not None
        probe = (q.member if q else ensemble.pruned().members[0]).models[0].load()
        profile = profile_of(probe, as_q_reads if q else trainer.inputs, partition, Workspace())
        sources = partition.class_names, partition.domain_names, partition.prior, figures
        calibration = calibrate(ensemble, partition)
        return cls(*sources, q and q.unscored(), profile, trainer.number, calibration)


def save(
    ensemble: Ensemble,
    schema: Schema,
    summary: Summary,
    titles: list[str],
    gates: dict[str, int],
    folder: Path,
) -> None:
    names, figures = summary.domain_names, summary.held_out
    errors = [figures.domains[name].error for name in names]
    with replacing(folder.expanduser()) as scratch:
        content = begin_folder(
            scratch,
            ensemble,
            summary.q,
            schema=replace(schema, domain=("domain",)),
            class_names=summary.class_names,
            sources=Sources(names, summary.prior, errors, [None] * len(names), gates),
            splits={"held-out training rows": figures},
            delta=None,
            provenance={"row": "adame", "method": "adame", "replicate": summary.replicate},
            calibration=summary.calibration,
        )
        write_arrays(scratch / PROFILE, **vars(summary.profile))
        finish_folder(scratch, content, titles or [feature.name for feature in schema.features])
