"""Members, gates and ensembles on disk.

Each stage's folder holds the members that the stage trained: `members.json`, `models/` and
`scores/`. Gates and ensembles name their members, so nothing is stored twice.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from adame.core.decision import Rule
from adame.core.gate import GateHead
from adame.core.requirement import Flagging
from adame.jobs.job import Trained
from adame.methods.ensemble import Ensemble, Fallback, Gate, StandIns
from adame.methods.members import AsDomain, Member, WithoutDomain, view_of_block
from adame.provenance.storage import link_folder, read_json, write_json

_MODEL_KEYS = ("key", "capacity", "flops", "notes", "costs")


def save_members(members: Sequence[Member], folder: Path, by_median: bool = False) -> None:
    """`by_median` says that they learnt values that were scaled by their median."""
    (folder / "scores").mkdir(parents=True, exist_ok=True)
    entries = []
    for index, member in enumerate(members):
        np.save(folder / "scores" / f"{index}-eval.npy", member.eval_scores)
        if member.fit_scores is not None:
            np.save(folder / "scores" / f"{index}-fit.npy", member.fit_scores)
        for model in member.models:
            if not (folder / "models" / model.key).exists():
                link_folder(model.folder, folder / "models" / model.key)
        entries.append(
            {
                "name": member.name,
                "family": member.family,
                "domain": member.domain,
                "view": member.view and member.view.block,
                "clip": member.clip,
                "refitted": member.refitted,
                **({"owner": member.owner} if member.owner else {}),
                "held_out": member.fit_scores is not None,
                # Time and loss curves go to the run, so that equal models give an equal file.
                "models": [
                    {key: getattr(model, key) for key in _MODEL_KEYS} for model in member.models
                ],
            }
        )
    write_json(folder / "members.json", {"members": entries, "by_median": by_median})


def scaled_by_median(folder: Path) -> bool:
    """Later members must learn values on the scale that the pool in `folder` learnt."""
    return bool(read_json(folder / "members.json")["by_median"])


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
                view_of_block(entry["view"]),
                refitted=entry["refitted"],
                owner=entry.get("owner", ""),
            )
        )
    return [_with_views(member, members) for member in members]


def _with_views(member: Member, members: Sequence[Member]) -> Member:
    if not isinstance(member.view, WithoutDomain):
        return member
    alike = (m for m in members if (m.models, m.owner) == (member.models, member.owner))
    return replace(member, views=tuple(m for m in alike if isinstance(m.view, AsDomain)))


def save_gate(gate: Gate | None, folder: Path) -> None:
    write_json(folder / "gate.json", {"gate": describe_gate(gate, _name)})


def load_gate(folder: Path, members: Iterable[Member]) -> Gate | None:
    named = {member.stored_name: member for member in members}
    return restore_gate(read_json(folder / "gate.json")["gate"], named.__getitem__)


def save_ensembles(ensembles: Mapping[str, Ensemble], folder: Path) -> None:
    entries = {method: describe(fit, _name) for method, fit in ensembles.items()}
    write_json(folder / "ensembles.json", {"ensembles": entries})


def members_of(ensembles: Mapping[str, Ensemble]) -> list[Member]:
    """All that the ensembles name, each once."""
    fits = [fit for whole in ensembles.values() for fit in (whole, *whole.halves)]
    return list({m.stored_name: m for fit in fits for m in (*fit.members, *fit.used)}.values())


def save_scored(ensembles: Mapping[str, Ensemble], folder: Path) -> None:
    """Only what their answers on the evaluated examples follow from: weights and scores."""
    save_members([replace(m, models=(), fit_scores=None) for m in members_of(ensembles)], folder)
    save_ensembles(ensembles, folder)


def load_ensembles(folder: Path, members: Iterable[Member]) -> dict[str, Ensemble]:
    named = {member.stored_name: member for member in members}
    entries = read_json(folder / "ensembles.json")["ensembles"]
    return {method: restore(entry, named.__getitem__) for method, entry in entries.items()}


def describe(ensemble: Ensemble, member: Callable[[Member], Any]) -> dict[str, Any]:
    """As JSON, with what `member` gives in each member's place."""
    return {
        "members": list(map(member, ensemble.members)),
        "alpha": ensemble.alpha.tolist(),
        "gate": describe_gate(ensemble.gate, member),
        "flops": ensemble.flops,
        "rule": _lists(ensemble.rule),
        "told": ensemble.domain_known,
        "halves": [describe(half, member) for half in ensemble.halves],
        "fallback": ensemble.fallback and _lists(ensemble.fallback),
        "stand_ins": ensemble.stand_ins and vars(ensemble.stand_ins),
    }


def restore(entry: Mapping[str, Any], member: Callable[[Any], Member]) -> Ensemble:
    flagging = entry["rule"].get("flagging")
    return Ensemble(
        tuple(member(stored) for stored in entry["members"]),
        np.array(entry["alpha"]),
        restore_gate(entry["gate"], member),
        entry["flops"],
        replace(Rule(**_arrays(entry["rule"])), flagging=flagging and Flagging(**flagging)),
        entry["told"],
        tuple(restore(half, member) for half in entry["halves"]),
        Fallback(**_arrays(entry["fallback"])) if entry["fallback"] else None,
        stand_ins=entry["stand_ins"] and StandIns(**entry["stand_ins"]),
    )


def describe_gate(gate: Gate | None, member: Callable[[Member], Any]) -> dict[str, Any] | None:
    return {"member": member(gate.member), **_lists(gate.head)} if gate else None


def restore_gate(entry: Mapping[str, Any] | None, member: Callable[[Any], Member]) -> Gate | None:
    if entry is None:
        return None
    head = GateHead(np.array(entry["weight"]), np.array(entry["bias"]))
    return Gate(member(entry["member"]), head)


def _lists(arrays: GateHead | Rule | Fallback) -> dict[str, Any]:
    given = {name: value for name, value in vars(arrays).items() if value is not None}
    return {
        name: asdict(value) if isinstance(value, Flagging) else np.asarray(value).tolist()
        for name, value in given.items()
    }


def _arrays(lists: Mapping[str, Any]) -> dict[str, Any]:
    return {name: np.array(v) if isinstance(v, list) else v for name, v in lists.items()}


def _name(member: Member) -> str:
    return member.stored_name
