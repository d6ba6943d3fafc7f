"""Rewrite the tables of docs/benchmarks.md and results/README.md. It trains nothing.

    python benchmarks/tables_page.py

A table stands between `<!-- NAME -->` and `<!-- end -->`. The prose around it is left alone.
"""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from statistics import geometric_mean
from typing import Any

RESULTS = Path(__file__).with_name("results")
PAGES = Path(__file__).parents[1] / "docs" / "benchmarks.md", RESULTS / "README.md"

TITLES = {
    "4v9": "4 vs 9",
    "1v7": "1 vs 7",
    "attention": "sentiment, self-attention",
    "sentiment": "sentiment",
    "fashion": "Fashion-MNIST",
    "pacs": "PACS",
}
COMPARED = ("4v9", "1v7", "sentiment", "fashion", "pacs")
PAPER = {"4v9": 0.064, "1v7": 0.083, "attention": 0.296, "sentiment": 0.296}
ABLATIONS = {
    "q-as-gate": "Q as the gate",
    "no-weak-learner": "no weak learner",
    "floor-0": "`floor` 0",
    "holdout": "scheme `holdout`",
    "train": "scheme `train`",
}
NOT_RUN = "not run"


def stored(name: str, file: str) -> Any:
    path = RESULTS / name / file
    return json.loads(path.read_text(encoding="utf-8")) if path.exists() else None


def rows(name: str) -> dict[str, Any]:
    """By method. Empty for a run that has no results."""
    return {row["method"]: row for row in (stored(name, "table.json") or {"rows": []})["rows"]}


def figure(value: float | None, sign: str = "") -> str:
    if value is None:
        return ""
    return f"{round(value, 3) + 0:{sign}.3f}".replace("0.", ".", 1).replace("-", "−")


def spread(value: dict[str, Any]) -> str:
    return figure(value["mean"]) + ("" if value["std"] is None else f" ± {figure(value['std'])}")


def interval(value: dict[str, float]) -> str:
    mean, low, high = (figure(value[key], "+") for key in ("mean", "low", "high"))
    return f"{mean} [{low}, {high}]"


def markdown(header: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    cells = [header, ["---"] * len(header), *lines]
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def summary() -> str:
    methods = ("erm", "group-dro", "erm-ensemble", "q-ensemble", "adame")
    lines = []
    for task, title in TITLES.items():
        if found := rows(task):
            errors = [figure(found[m]["worst"]["mean"]) if m in found else "" for m in methods]
            minutes = f"{stored(task, 'measured.json')['cpu_seconds'] / 60:.0f}"
            count = str(len(stored(task, "table.json")["replicates"]))
            lines.append([title, *errors, figure(PAPER.get(task)), count, minutes])
    header = ["task", *(f"`{m}`" for m in methods), "paper", "replicates", "CPU minutes"]
    return markdown(header, lines)


def ratios() -> str:
    tasks = [task for task in COMPARED if rows(task)]

    def line(title: str, rivals: Sequence[str]) -> list[str]:
        each = [
            found["adame"]["worst"]["mean"] / min(found[m]["worst"]["mean"] for m in rivals)
            for found in map(rows, tasks)
        ]
        mean = geometric_mean(each)
        return [title, *(f"{ratio:.2f}" for ratio in each), f"**{mean:.3f}**"]

    return markdown(
        ["AdaME's worst error, over that of", *(TITLES[t] for t in tasks), "geometric mean"],
        [
            line("the better of `erm` and `group-dro`", ("erm", "group-dro")),
            line("`erm-ensemble`", ("erm-ensemble",)),
            line("`q-ensemble`", ("q-ensemble",)),
            line("`adanet`", ("adanet",)),
        ],
    )


def guards() -> str:
    lines = [
        [
            TITLES[task],
            interval(found["q-ensemble"]["adame_less_this"]["worst"]),
            interval(found["erm-ensemble"]["adame_less_this"]["average"]),
        ]
        for task in TITLES
        if (found := rows(task))
    ]
    header = [
        "task",
        "difference in worst error from `q-ensemble`",
        "difference in average error from `erm-ensemble`",
    ]
    return markdown(header, lines)


def task_table(task: str) -> str:
    found = rows(task)
    if not found:
        return NOT_RUN
    domains = found["adame"]["domains"]
    header = ["method", *(f"{name} ({own['n']:,})" for name, own in domains.items())]
    header += ["average", "worst", "difference in worst", "models", "TFLOP"]
    lines = [
        [
            f"`{method}`",
            *(figure(own["mean"]) for own in row["domains"].values()),
            figure(row["average"]["mean"]),
            spread(row["worst"]),
            interval(row["adame_less_this"]["worst"]) if row["adame_less_this"] else "",
            str(row["networks"]),
            f"{row['flops'] / 1e12:.2f}",
        ]
        for method, row in found.items()
    ]
    return markdown(header, lines)


def ablations() -> str:
    tasks = [task for task in COMPARED if rows(task)]

    def changed(name: str) -> str:
        if not (found := rows(name)):
            return NOT_RUN
        change = stored(name, "measured.json")["less_recipe"]["worst"]
        return f"{figure(found['adame']['worst']['mean'])}<br>{interval(change)}"

    def rival(task: str, method: str) -> str:
        row = rows(task)[method]
        less = row["adame_less_this"]["worst"]
        change = {"mean": -less["mean"], "low": -less["high"], "high": -less["low"]}
        return f"{figure(row['worst']['mean'])}<br>{interval(change)}"

    lines = [
        ["the recipe", *(figure(rows(task)["adame"]["worst"]["mean"]) for task in tasks)],
        *([title, *(changed(f"{t}+{name}") for t in tasks)] for name, title in ABLATIONS.items()),
        ["no gate, average loss (`adanet`)", *(rival(task, "adanet") for task in tasks)],
        ["Figure 2 as printed", *(rival(task, "adame-figure2") for task in tasks)],
    ]
    return markdown(["AdaME with", *(TITLES[t] for t in tasks)], lines)


TABLES: dict[str, Callable[[], str]] = {
    "summary": summary,
    "ratios": ratios,
    "guards": guards,
    "ablations": ablations,
}


def rewritten(page: str) -> str:
    def fill(match: re.Match[str]) -> str:
        name = match[1]
        table = TABLES[name]() if name in TABLES else task_table(name)
        return f"<!-- {name} -->\n{table}\n\n<!-- end -->"

    return re.sub(r"<!-- ([\w-]+) -->\n.*?<!-- end -->", fill, page, flags=re.DOTALL)


def write_page() -> None:
    for page in PAGES:
        page.write_text(rewritten(page.read_text(encoding="utf-8")), encoding="utf-8")


if __name__ == "__main__":
    write_page()
