"""The pictures of `results/plots`, which the page shows too, and the data of `results/charts`."""

import io
import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

import matplotlib.style
import numpy as np
from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import MaxNLocator

from adame.evaluation.display import SMOKE, capital, plus_minus, shortened, title, visible
from adame.evaluation.report.measured import Measured
from adame.evaluation.report.table import ResultsTable, Row
from adame.evaluation.summary import Evaluation

BY_METHOD = "charts/by_method.json"

_OWN_FONT = "DejaVu Sans"  # it ships with matplotlib
_COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#7a5195", "#8c8c2b"]
"""Told apart by most colour-blind readers."""
_INK, _GREY = "#1b2430", "#8a94a3"
_MOST_LINES, _MOST_PANELS, _MOST_METHODS = 24, 3, 5
_STYLE = {
    "text.parse_math": False,  # a name may hold $
    "font.size": 9.5,
    "figure.titlesize": 11.5,
    "figure.constrained_layout.use": True,
    "axes.prop_cycle": cycler(color=_COLOURS, marker=list("osD^vPXp")),
    "axes.titlesize": 10,
    "axes.edgecolor": _GREY,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.grid": True,
    "grid.color": "#e6e9ee",
    "legend.frameon": False,
    "savefig.dpi": 130,
}


@dataclass(frozen=True)
class Lettering:
    """Users' names in a picture, which has no browser to find a font or to wrap a line."""

    families: list[str]
    missing: frozenset[str]
    """Characters that no installed font has."""

    @classmethod
    def covering(cls, names: Iterable[str]) -> "Lettering":
        families = [_OWN_FONT]
        missing = _lacks(_OWN_FONT, frozenset("".join(map(visible, names))))
        upright = {
            font.name
            for font in font_manager.fontManager.ttflist
            if font.style == "normal"
            and font.weight == 400
            and "last resort" not in font.name.lower()
        }
        for family in sorted(upright, key=lambda name: ("Sans" not in name, name)):
            if missing and (left := _lacks(family, missing)) != missing:
                families.append(family)
                missing = left
        return cls(families, missing)

    def __call__(self, name: str, most: int = 28) -> str:
        """A code point in place of a missing letter keeps two such names apart."""
        spelt = (f"[{ord(c):X}]" if c in self.missing else c for c in visible(name))
        return shortened("".join(spelt), most)


def _lacks(family: str, characters: frozenset[str]) -> frozenset[str]:
    try:
        properties = font_manager.FontProperties(family=[family])
        font = font_manager.get_font(font_manager.findfont(properties, fallback_to_default=False))
    except (OSError, RuntimeError, ValueError):  # removed since it was listed, or only bitmaps
        return characters
    return frozenset(c for c in characters if not font.get_char_index(ord(c)))


def domain_plot(table: ResultsTable) -> dict[str, bytes]:
    """The PNG that needs only the table, by path from `results/`. It shows the last split."""
    row = table.featured(table.splits[-1])
    say = Lettering.covering([*row.domains, *(other.method for other in table.rows)])
    heading = f"{capital(title(row.measure))} by domain on {say(row.split)}"
    with _styled(say):
        return _files(table, {"error_by_domain": (heading, _dots(table, row, say))})


def plot_files(table: ResultsTable, replicates: Sequence[Measured]) -> dict[str, bytes]:
    """All the PNGs, by path from `results/`. They show the last split, the test."""
    evaluation, row = replicates[0].evaluation, table.featured(table.splits[-1])
    weights = evaluation.methods[row.method].weights
    say = Lettering.covering([*evaluation.domain_names, *evaluation.methods, *weights.members])
    of = f"{say(row.method)}, replicate {replicates[0].replicate}"
    measure, split = capital(title(row.measure)), say(row.split)
    alpha = dict(zip(weights.members, np.transpose(weights.alpha).tolist(), strict=True))
    with _styled(say):
        figures = {
            "error_by_mixture": (f"{measure} against λ on {split}", _mixtures(table, say)),
            "objective_by_round": ("Boosting, on the fit rows", _rounds(replicates, say)),
            "alpha": (f"Weights α ({of})", _heatmap(alpha, weights.gates, "member", say)),
            "gate_by_domain": (
                f"Mean gate weight on {split} ({of})",
                _heatmap(gate_by_domain(evaluation, row), weights.gates, "domain", say),
            ),
        }
        return domain_plot(table) | _files(table, figures)


def _styled(say: Lettering) -> AbstractContextManager[None]:
    # "default" sets the user's own matplotlibrc aside.
    return matplotlib.style.context(["default", {**_STYLE, "font.family": say.families}])


def _files(table: ResultsTable, figures: Mapping[str, tuple[str, Figure]]) -> dict[str, bytes]:
    files = {}
    for name, (heading, figure) in figures.items():
        figure.suptitle(f"{heading}\n{SMOKE}" if table.smoke else heading)
        content = io.BytesIO()
        figure.savefig(content, format="png", metadata={"Software": None})
        files[f"plots/{name}.png"] = content.getvalue()
    return files


def chart_files(table: ResultsTable) -> dict[str, str]:
    """The last split as lists of bars, which `dvc plots diff` can overlay, unlike a picture."""
    split = table.splits[-1]
    rows, domains = table.on(split), table.featured(split).lead.domains
    charts = {
        BY_METHOD: [{"method": row.method, "worst": row.lead.worst.mean} for row in rows],
        "charts/by_domain.json": [
            {"domain": name, "figure": domains[name].mean} for name in domains
        ],
    }
    return {name: json.dumps(bars, indent=2) + "\n" for name, bars in charts.items()}


def power(measure: str) -> int:
    """Domains' figures mix by the mean of this power of them."""
    return 2 if measure.endswith("rmse") else 1


def gate_by_domain(evaluation: Evaluation, row: Row) -> dict[str, list[float]]:
    """Where there are many domains, those of one expert share a line."""
    means = evaluation.methods[row.method].weights.gate_by_domain.get(row.split, {})
    if len(means) <= _MOST_LINES:
        return means
    together = defaultdict(list)
    for name in means:
        together[evaluation.experts[name] or "no expert"].append(name)
    return {
        f"{expert} ({len(names):,} domains)": np.average(
            [means[name] for name in names], 0, [row.domains[name].n for name in names]
        ).tolist()
        for expert, names in sorted(together.items())
    }


def _dots(table: ResultsTable, featured: Row, say: Lettering) -> Figure:
    rows, names = table.on(featured.split), list(featured.domains)
    values = np.array([[row.lead.domains[name].mean for name in names] for row in rows])
    worst, places = [row.lead.worst.mean for row in rows], np.arange(len(rows))
    figure = Figure((8, 1.9 + 0.33 * len(rows)))
    axes, few = figure.add_subplot(), len(names) <= len(_COLOURS)
    axes.hlines(places, values.min(axis=1), values.max(axis=1), color="#c9cfd8", lw=2, zorder=1)
    if few:
        handles = axes.plot(values, places, ls="", ms=7, mec="white", mew=0.5)
    else:
        handles = axes.plot(values.ravel(), places.repeat(len(names)), ".", color=_GREY, alpha=0.4)
    handles += axes.plot(worst, places, "|", color=_INK, ms=15, mew=1.5, zorder=1.5)
    labels = [*(map(say, names) if few else ["one domain"]), "worst"]
    across = min(len(labels), 80 // (max(map(len, labels)) + 8))
    figure.legend(handles, labels, loc="outside lower center", ncols=across)
    if min(worst) > 0 and max(worst) > 4 * min(worst):  # keep good methods apart beside bad ones
        axes.set_xscale("symlog", linthresh=min(worst), linscale=0.25)
        axes.set_xticks(ticks := [0, *np.geomspace(min(worst), max(worst), 4)])
        axes.minorticks_off()
        labels = [f"{float(f'{tick:.2g}'):g}" for tick in ticks]
        axes.set(xticklabels=labels, xlabel="on a logarithmic scale")
    axes.set(xlim=(0, None), ylim=(len(rows) - 0.5, -0.5))
    axes.set_yticks(places, [say(row.method, 32) for row in rows])
    axes.secondary_yaxis("right", ylabel="worst").set_yticks(places, list(map(plus_minus, worst)))
    return figure


def _mixtures(table: ResultsTable, say: Lettering) -> Figure:
    """For each of the hardest domains, the figure as its share λ grows and the rest stay equal."""
    if len(names := table.major_domains(shipped := table.shipped)) < 2:
        return _empty("There is one domain.")
    rows, p, shares = table.on(shipped.split), power(shipped.measure), np.linspace(0, 1, 21)
    rows.sort(key=lambda row: (row is not shipped, row.held_out.mean if row.held_out else np.inf))
    curves = {
        say(row.method): np.array([row.lead.domains[name].mean for name in names])
        for row in rows[:_MOST_METHODS]
    }
    if shipped.certificate is not None:
        curves["certificate"] = np.array([shipped.domains[name].limit for name in names])
    figure = Figure((9, 3.8))
    panels = figure.subplots(1, min(len(names), _MOST_PANELS), sharey=True)
    for k, axes in enumerate(panels):
        for label, figures in curves.items():
            mixed = ((1 - shares) * np.delete(figures**p, k).mean() + shares * figures[k] ** p) ** (
                1 / p
            )
            axes.plot(shares, mixed, "--" if label == "certificate" else "-")
        axes.set(title=say(names[k]), xlabel="its share λ")
    figure.legend(panels[0].lines, list(curves), loc="outside lower center", ncols=3)
    return figure


def _rounds(replicates: Sequence[Measured], say: Lettering) -> Figure:
    if not (rounds := replicates[0].evaluation.rounds):
        return _empty("Only adame records its rounds, and it is not among the methods.")
    panels = {
        "The objective F": {
            f"replicate {measured.replicate}": [
                each["objective"] for each in measured.evaluation.rounds
            ]
            for measured in replicates
        },
        f"Each domain's loss, replicate {replicates[0].replicate}": {
            name: [each["losses"][name] for each in rounds] for name in rounds[0]["losses"]
        },
    }
    figure = Figure((9, 4))
    for axes, (heading, series) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        handles = [axes.plot(values, ms=4.5)[0] for values in series.values()]
        axes.set(title=heading, xlabel="round")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        if len(handles) <= len(_COLOURS):
            labels = [say(name, 20) for name in series]
            axes.legend(handles, labels, loc="upper center", bbox_to_anchor=(0.5, -0.17), ncols=2)
    return figure


def _heatmap(
    lines: Mapping[str, list[float]], gates: Sequence[str], rows: str, say: Lettering
) -> Figure:
    if not lines:
        return _empty("No member has weight." if rows == "member" else "It has no gate.")
    values, columns = np.array(list(lines.values())), [say(n, 22) for n in gates or ["(no gate)"]]
    figure = Figure((max(6.0, 3.6 + 0.7 * len(columns)), 2.0 + 0.3 * len(lines)))
    axes = figure.add_subplot(xlabel="gate", ylabel=rows, frame_on=False)
    axes.imshow(values, cmap="Blues", vmin=0, aspect="auto")
    for y, x in np.argwhere(values):
        colour = "white" if values[y, x] > 0.6 * values.max() else _INK
        axes.text(x, y, f"{values[y, x]:.2f}", ha="center", va="center", color=colour)
    axes.set_xticks(range(len(columns)), columns, rotation=30, ha="right", rotation_mode="anchor")
    axes.set_yticks(range(len(lines)), [say(name, 32) for name in lines])
    axes.tick_params(length=0, grid_alpha=0)
    return figure


def _empty(reason: str) -> Figure:
    figure = Figure((6, 1.6))
    figure.text(0.5, 0.35, reason, ha="center", color=_GREY)
    return figure
