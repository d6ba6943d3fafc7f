"""The saved fits of one setting, compared: by table, and in geometric means of ratios."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .measures import Judge
from .runs import PEERS

BEST = "best peer"
LEGEND = """\
worst, mean: the setting's measure over the domains or cells. log_loss: the worst domain's.
Seconds are CPU time to fit, to predict all test rows, and to predict one. Brackets hold paired
95% bootstrap intervals over test groups. The best peer is chosen table by table, on `worst`."""


def compare(folders: list[Path], setting: str, name: str, smallest_cell: int) -> dict[str, Any]:
    ours, peers = f"{setting}.{name}", PEERS[setting]
    # Default AutoGluon is a yardstick under another objective, and no candidate for the best peer.
    rivals = [peer for peer in peers if peer.split(".")[0] == peers[-1].split(".")[0]]
    rivals = [peer for peer in rivals if not peer.endswith(".stack")]  # it is our own
    pairs = [(ours, peer) for peer in (*peers, BEST)] + [(peer, peers[0]) for peer in peers[1:]]
    ratios: dict[tuple[str, str], dict[str, Any]] = {pair: {} for pair in pairs}
    tables: dict[str, Any] = {}
    texts = set()
    for folder in folders:
        saved = [fit for fit in (ours, *peers) if (folder / f"{fit}.npz").exists()]
        if not saved:
            continue
        judge, table, found = Judge(folder, smallest_cell), folder.name, {}
        tables[table] = {}
        if "text" in judge.rows:
            texts.add(table)
        for fit in saved:
            found[fit], about = judge.figures(folder / f"{fit}.npz", setting)
            values = {key: _rounded(figure[0]) for key, figure in found[fit].items()}
            if coverage := about.pop("least_coverage", None):
                values["least_coverage"] = coverage
            tables[table][fit] = values | {"about": about}
        if set(rivals) <= set(found):
            found[BEST] = min((found[fit] for fit in rivals), key=lambda mine: mine["worst"][0])
        # A fit with no errors counts as half a row wrong, or its ratio would decide every mean.
        least = 0 if setting == "regression" else 0.5 / len(judge.rows)
        for top, bottom in pairs:
            if top in found and bottom in found:
                ratios[top, bottom][table] = ratio = {}
                for key, figure in found[top].items():
                    floor = least if key in ("worst", "mean") else 1e-9
                    ratio[key] = figure.clip(floor) / found[bottom][key].clip(floor)
        if table in ratios[ours, BEST]:
            tables[table][ours]["over_best_peer"] = _summary(ratios[ours, BEST][table]["worst"])
    means = {" / ".join(pair): _means(found, texts) for pair, found in ratios.items() if found}
    return {"tables": tables, "ratios": means}


def _means(ratios: dict[str, Any], texts: set[str]) -> dict[str, Any]:
    plain = [table for table in ratios if table not in texts]
    scopes = {f"all {len(ratios)}": list(ratios)}
    if 0 < len(plain) < len(ratios):
        scopes[f"{len(plain)} with no text"] = plain
    if len(plain) > 1:
        kindest = min(plain, key=lambda table: ratios[table]["worst"][0])
        scopes[f"those but {kindest}"] = [table for table in plain if table != kindest]
    return {
        scope: {
            key: _summary(np.exp(np.mean([np.log(ratios[table][key]) for table in tables], axis=0)))
            for key in ratios[tables[0]]
        }
        for scope, tables in scopes.items()
    }


def _summary(figure: Any) -> float | list[float]:
    """A time's value, or another figure's value and the ends of its interval."""
    if len(figure) == 1:
        return _rounded(figure[0])
    return [_rounded(value) for value in (figure[0], *np.nanquantile(figure[1:], [0.025, 0.975]))]


def _rounded(value: float) -> float:
    return float(f"{value:.4g}")


def text(section: dict[str, Any]) -> str:
    """One half of what `compare` returns, as a table."""

    def shown(value: Any) -> str:
        return "{:.3f} [{:.3f}, {:.3f}]".format(*value) if isinstance(value, list) else f"{value:g}"

    rows = {
        (outer, inner): {key: shown(value) for key, value in figures.items() if key != "about"}
        for outer, inners in section.items()
        for inner, figures in inners.items()
    }
    return str(pd.DataFrame(list(rows.values()), pd.Index(list(rows))).to_string(na_rep=""))
