"""Members, gates and ensembles on disk.

Each stage's folder holds the members that the stage trained: `members.json`, `models/` and
`scores/`. Gates and ensembles name their members, so nothing is stored twice.
"""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from adame.core.gate import GateHead
from adame.jobs.job import Trained
from adame.methods.ensemble import Ensemble, Gate
from adame.methods.members import Member
from adame.storage import link_folder, read_json, write_json


def save_members(members: Sequence[Member], folder: Path) -> None:
    (folder / "scores").mkdir(parents=True, exist_ok=True)
    entries = []
    for index, member in enumerate(members):
        np.save(folder / "scores" / f"{index}-eval.npy", member.eval_scores)
        if member.fit_scores is not None:
            np.save(folder / "scores" / f"{index}-fit.npy", member.fit_scores)
        for model in member.models:
            link_folder(model.folder, folder / "models" / model.key)
        entries.append(
            {
                "name": member.name,
                "family": member.family,
                "domain": member.domain,
                "clip": member.clip,
                "held_out": member.fit_scores is not None,
                # Time and loss curves go to the run, so that equal models give an equal file.
                "models": [
                    {"key": m.key, "capacity": m.capacity, "flops": m.flops, "notes": m.notes}
                    for m in member.models
                ],
            }
        )
    write_json(folder / "members.json", {"members": entries})


def load_members(folder: Path) -> list[Member]:
    members = []
    for index, entry in enumerate(read_json(folder / "members.json")["members"]):
        fit, evaluated = (folder / "scores" / f"{index}-{side}.npy" for side in ("fit", "eval"))
        models = tuple(
            Trained(folder=folder / "models" / model["key"], seconds=0.0, losses=(), **model)
            for model in entry["models"]
        )
        members.append(
            Member(
                entry["name"],
                models,
                entry["clip"],
                np.load(fit, mmap_mode="r") if entry["held_out"] else None,
                np.load(evaluated, mmap_mode="r"),
                entry["family"],
                entry["domain"],
            )
        )
    return members


def save_gate(gate: Gate | None, folder: Path) -> None:
    write_json(folder / "gate.json", {"gate": _describe(gate)})


def load_gate(folder: Path, members: Iterable[Member]) -> Gate | None:
    named = {member.name: member for member in members}
    return _gate(read_json(folder / "gate.json")["gate"], named)


def save_ensembles(ensembles: Mapping[str, Ensemble], folder: Path) -> None:
    entries = {
        method: {
            "members": [member.name for member in ensemble.members],
            "alpha": ensemble.alpha.tolist(),
            "gate": _describe(ensemble.gate),
            "flops": ensemble.flops,
        }
        for method, ensemble in ensembles.items()
    }
    write_json(folder / "ensembles.json", {"ensembles": entries})


def load_ensembles(folder: Path, members: Iterable[Member]) -> dict[str, Ensemble]:
    named = {member.name: member for member in members}
    return {
        method: Ensemble(
            tuple(named[name] for name in entry["members"]),
            np.array(entry["alpha"]),
            _gate(entry["gate"], named),
            entry["flops"],
        )
        for method, entry in read_json(folder / "ensembles.json")["ensembles"].items()
    }


def _describe(gate: Gate | None) -> dict[str, Any] | None:
    if gate is None:
        return None
    head = {name: array.tolist() for name, array in dataclasses.asdict(gate.head).items()}
    return {"member": gate.member.name, **head}


def _gate(entry: Mapping[str, Any] | None, named: Mapping[str, Member]) -> Gate | None:
    if entry is None:
        return None
    head = GateHead(np.array(entry["weight"]), np.array(entry["bias"]))
    return Gate(named[entry["member"]], head)
