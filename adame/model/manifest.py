"""What `manifest.json` says: a predictor, and a summary of its training and evaluation."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from adame.data.schema import Schema
from adame.evaluation.changes import Reference
from adame.evaluation.figures import Figures
from adame.methods.ensemble import Gate
from adame.model.anonymous import anonymous
from adame.model.cascade import Effort, Exit
from adame.model.ensemble import Reader, Writer
from adame.model.names import Domains
from adame.model.predictor import Predictor


@dataclass(frozen=True, eq=False)
class Summary:
    """What a folder holds beside its predictor, for the card, `adame mixture` and `adame trace`."""

    q: Gate | None
    reference: Reference | None
    prior: Sequence[float]
    """Each domain's share of the training examples."""
    errors: Sequence[float | None]
    limits: Sequence[float | None]
    """The certificate's upper limit on each of `errors`."""
    splits: Mapping[str, Figures]
    delta: float | None
    """The chance that the certificate fails."""
    provenance: Mapping[str, Any]
    titles: Sequence[str]
    """A table's features, then any id and domain columns, as the training data spells them."""


def manifest_of(predictor: Predictor, summary: Summary, writer: Writer) -> dict[str, Any]:
    """`writer` copies each model that the manifest names into the folder."""
    ensemble, schema, domains = predictor.ensemble, predictor.schema, predictor.domains
    assert schema is not None
    return {
        "schema": schema.as_json(),
        "class_names": predictor.class_names,
        "labels": predictor.labels,
        "ensemble": writer.ensemble(ensemble),
        "sources": {
            "q": writer.gate(summary.q),
            **asdict(domains),
            "prior": summary.prior,
            "errors": summary.errors,
            "limits": summary.limits,
        },
        "evaluation": {
            "delta": summary.delta,
            "networks": ensemble.networks,
            "splits": {name: asdict(figures) for name, figures in summary.splits.items()},
        },
        "provenance": anonymous(summary.provenance),
        "exits": [asdict(step) for step in predictor.exits],
        "calibration": predictor.calibration,
    }


def read_predictor(folder: Path, manifest: Mapping[str, Any]) -> Predictor:
    sources = manifest["sources"]
    return Predictor(
        Reader(folder).ensemble(manifest["ensemble"]),
        Schema.from_json(manifest["schema"]),
        tuple(manifest["class_names"]),
        tuple(manifest["labels"]),
        Domains(tuple(sources["names"]), sources["gates"], sources["required"]),
        manifest["calibration"],
        tuple(Exit(Effort(**step["effort"]), step["margin"]) for step in manifest["exits"]),
    )


def output_columns(manifest: Mapping[str, Any]) -> list[str]:
    gates = manifest["sources"]["names"] if manifest["ensemble"]["gate"] else []
    probabilities = (f"probability_{name}" for name in manifest["class_names"])
    return ["prediction", *probabilities, *(f"gate_{name}" for name in gates)]
