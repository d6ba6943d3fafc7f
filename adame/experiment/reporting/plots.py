"""The four pictures of `results/plots`. They exist in every run, because DVC lists them."""

import io
from collections.abc import Sequence

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from adame.evaluation.display import SMOKE
from adame.experiment.reporting import charts
from adame.experiment.reporting.charts import GREY, INK, Dots, Heatmap, Lines
from adame.experiment.reporting.lettering import Lettering
from adame.experiment.reporting.replicates import Evaluated, featured_method
from adame.experiment.reporting.table import Table

FOLDER = "plots"

_MARKERS = "osD^vPXp"
_STYLE = {
    "text.parse_math": False,  # a name may hold $
    "font.size": 9.5,
    "figure.titlesize": 11.5,
    "axes.titlesize": 10,
    "axes.edgecolor": GREY,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e6e9ee",
    "legend.frameon": False,
    "savefig.dpi": 130,
}


def plot_files(table: Table, replicates: Sequence[Evaluated]) -> dict[str, bytes]:
    """Each PNG, by its path from `results/`. They show the last split, which is the test."""
    evaluation, split = replicates[0].evaluation, table.splits[-1]
    method = featured_method(evaluation)
    members = evaluation.methods[method].weights.members
    say = Lettering.covering([*evaluation.domain_names, *evaluation.methods, *members, split])
    of = f"{say(method)}, replicate {replicates[0].replicate}"
    gates = charts.gate_by_domain(evaluation, method, split)
    titles = {
        "error_by_domain": f"Error by domain on {say(split)}",
        "objective_by_round": "Boosting, on the rows that fit the weights",
        "alpha": f"Weights α ({of})",
        "gate_by_domain": f"Mean gate weight ({of})",
    }
    files = {}
    # "default" sets the user's own matplotlibrc aside.
    with matplotlib.style.context(["default", {**_STYLE, "font.family": say.families}]):
        figures = (
            _dots(charts.error_by_domain(table, split), say),
            _lines(charts.objective_by_round(replicates), say),
            _heatmap(charts.alpha(evaluation, method), "member", say, "No member has weight."),
            _heatmap(gates, f"domain of the {say(split)} rows", say, "It has no gate."),
        )
        for (name, title), figure in zip(titles.items(), figures, strict=True):
            figure.suptitle(f"{title}\n{SMOKE}" if table.smoke else title)
            content = io.BytesIO()
            figure.savefig(content, format="png", metadata={"Software": None})
            files[f"{FOLDER}/{name}.png"] = content.getvalue()
    return files


def _dots(chart: Dots, say: Lettering) -> Figure:
    figure = Figure((8, 1.9 + 0.33 * len(chart.rows)), layout="constrained")
    axes, at = figure.add_subplot(), chart.axis.at
    places = range(len(chart.rows))
    handles: list[Line2D] = []
    for place, row in enumerate(chart.rows):
        errors = [at(domain.mean) for domain in row.domains.values()]
        axes.plot([min(errors), max(errors)], [place, place], color="#c9cfd8", lw=2, zorder=1)
        if not chart.colours:
            handles = axes.plot(errors, [place] * len(errors), "o", color=GREY, ms=4, alpha=0.4)
    for (name, colour), marker in zip(chart.colours.items(), _MARKERS, strict=False):
        errors = [at(row.domains[name].mean) for row in chart.rows]
        handles += axes.plot(errors, places, marker, color=colour, ms=7, mec="white", mew=0.5)
    worst = [at(row.worst.mean) for row in chart.rows]
    handles += axes.plot(worst, places, "|", color=INK, ms=15, mew=1.5, zorder=1.5)
    labels = [*([say(name) for name in chart.colours] or ["one domain"]), "worst"]
    across = min(len(labels), 80 // (max(map(len, labels)) + 8))
    figure.legend(handles, labels, loc="outside lower center", ncols=across)

    axes.set_yticks(places, [say(row.method, 32) for row in chart.rows])
    axes.set_xticks([at(tick) for tick in chart.axis.ticks], [f"{t:g}" for t in chart.axis.ticks])
    axes.set(xlim=(-0.02, 1.02), ylim=(len(chart.rows) - 0.5, -0.5))
    axes.set_xlabel("error, on a square-root scale" if chart.axis.root else "error")
    axes.grid(axis="x")
    figures = axes.secondary_yaxis("right")
    figures.set_yticks(places, [f"{row.worst.mean:.3f}" for row in chart.rows])
    axes.annotate("worst", (1, 1), (4, 2), xycoords="axes fraction", textcoords="offset points")
    for side in (axes, figures):
        side.tick_params(axis="y", length=0)
        side.spines[["left", "right"]].set_visible(False)
    return figure


def _lines(panels: list[Lines], say: Lettering) -> Figure:
    if not panels:
        return _empty("Only adame records its rounds, and it is not among the methods.")
    figure = Figure((9, 4), layout="constrained")
    for number, chart in enumerate(panels, 1):
        axes = figure.add_subplot(1, len(panels), number)
        handles: list[Line2D] = []
        for series, marker in zip(chart.series, _MARKERS * len(chart.series), strict=False):
            xs, ys = zip(*series.points, strict=True)
            handles += axes.plot(xs, ys, marker=marker, color=series.colour, ms=4.5, clip_on=False)
        axes.set(title=chart.title, xlabel="round", xticks=chart.x.ticks, yticks=chart.y.ticks)
        axes.set(xlim=(chart.x.low, chart.x.high), ylim=(chart.y.low, chart.y.high))
        axes.grid(axis="y")
        if len(handles) <= len(_MARKERS):
            labels = [say(series.name, 20) for series in chart.series]
            axes.legend(handles, labels, loc="upper center", bbox_to_anchor=(0.5, -0.17), ncols=2)
    return figure


def _heatmap(chart: Heatmap | None, rows: str, say: Lettering, otherwise: str) -> Figure:
    if chart is None:
        return _empty(otherwise)
    size = (max(6.0, 3.6 + 0.7 * len(chart.columns)), 2.4 + 0.34 * len(chart.rows))
    figure = Figure(size, layout="constrained")
    axes: Axes = figure.add_subplot()
    axes.imshow(chart.values, cmap="Blues", vmin=0, vmax=chart.top, aspect="auto")
    for y, line in enumerate(chart.values):
        for x, value in enumerate(line):
            colour = "white" if value > 0.6 * chart.top else INK
            axes.text(x, y, f"{value:.2f}" if value else "", ha="center", va="center", color=colour)
    columns = [say(name, 22) for name in chart.columns]
    axes.set_xticks(range(len(columns)), columns)
    if max(map(len, columns)) > 8:
        axes.set_xticklabels(columns, rotation=30, ha="right", rotation_mode="anchor")
    axes.set_yticks(range(len(chart.rows)), [say(name, 32) for name in chart.rows])
    axes.set(xlabel="gate", ylabel=rows)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    return figure


def _empty(reason: str) -> Figure:
    figure = Figure((6, 1.6), layout="constrained")
    figure.text(0.5, 0.35, reason, ha="center", color=GREY)
    return figure
