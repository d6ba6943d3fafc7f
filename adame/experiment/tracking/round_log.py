"""Boosting's rounds: metrics for MLflow, and `rounds.json` for the report."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from adame.core.boosting import Round
from adame.core.mixtures import Mixtures
from adame.data.splits.partition import Partition
from adame.evaluation.anatomy import bound_of
from adame.experiment.project.records import Run
from adame.experiment.tracking.training_log import log_by_domain, member_key
from adame.methods.ensemble import Ensemble
from adame.provenance.storage import write_json

DELTA = 0.05
"""For the bound of each round. `evaluate.delta` is not used, so changing it reruns no boosting."""


@dataclass
class RoundLog:
    run: Run
    partition: Partition
    mixtures: Mixtures
    say: Callable[[str], None]
    rounds: list[dict[str, Any]] = field(default_factory=list)

    def add(self, round_: Round, ensemble: Ensemble) -> None:
        names, step = self.partition.domain_names, round_.index
        worst = names[round_.worst_domain]
        bound = bound_of(ensemble, self.partition, self.mixtures, DELTA)
        self.rounds.append(
            {
                "index": step,
                "objective": round_.objective,
                "losses": round_.losses.tolist(),
                "mixture": round_.mixture.tolist(),
                "worst_domain": worst,
                "candidates": [
                    {"name": name, "penalty": penalty, "objective": objective}
                    for name, penalty, objective in round_.candidates
                ],
                "decision": round_.decision,
                "bound": bound and bound.worst.total,
            }
        )
        figures = {"objective": round_.objective, "members": len(ensemble.active)}
        self.run.log(figures | ({"bound": bound.worst.total} if bound else {}), step)
        log_by_domain(self.run, "loss", names, round_.losses, step)
        log_by_domain(self.run, "lambda", names, round_.mixture, step)
        for name, _, objective in round_.candidates:
            self.run.log({f"objective_with/{member_key(name)}": objective}, step)
        self.run.tags[f"round.{step}"] = f"worst domain: {worst}; {round_.decision}"
        self.say(f"Round {step}: F = {round_.objective:.4f}, worst {worst}; {round_.decision}")

    def save(self, folder: Path) -> Path:
        path = folder / "rounds.json"
        write_json(path, {"domains": self.partition.domain_names, "rounds": self.rounds})
        return path
