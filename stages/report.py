"""`adame report`: the table in each format, the plots and the page."""

from typing import TYPE_CHECKING

from .running.stage import Stage, stage_command
from .running.terminal import out, printable, say, under_adame_run, warn

if TYPE_CHECKING:
    from rich.table import Table as Grid

    from adame.evaluation.report.blocks import Block
    from adame.evaluation.report.table import ResultsTable


@stage_command
def report(stage: Stage) -> None:
    """Write results/: the table, the plots and report.html, from every replicate's evaluation.

    The worst mistakes show your examples, so they go to .adame/mistakes.html, which is not shared.

    Example: adame report
    """
    from adame.evaluation.report import page
    from adame.evaluation.report.measured import featured_method
    from adame.evaluation.report.plots import chart_files, plot_files
    from adame.evaluation.report.table import build_table
    from adame.experiment.reporting.formats import (
        description,
        submission_files,
        table_files,
        why_not_submit,
    )
    from adame.experiment.reporting.replicates import load_replicates
    from adame.experiment.tracking.evaluation_log import (
        name_tags,
        setting_metrics,
    )
    from adame.experiment.tracking.keys import MEASURE_TAG, RECOMMENDED_TAG
    from adame.experiment.tracking.publishing import NOTE_TAG
    from adame.provenance.storage import atomic, read_json

    replicates = load_replicates(stage.project, stage.params.replicates)
    table = build_table(stage.params.recipe, replicates, stage.run_id)
    texts, plots = table_files(table) | chart_files(table), plot_files(table, replicates)
    data = stage.record.dataset | read_json(stage.outputs.folder("download") / "inspection.json")
    slices = page.slices_of(table, replicates, stage.outputs.inputs)
    texts[page.FILE] = page.render_page(table, replicates, data, plots, stage.run_id, slices)
    files = {name: text.encode() for name, text in texts.items()} | plots
    submission = {name: text.encode() for name, text in submission_files(replicates).items()}
    for name, content in {**files, **submission}.items():
        (stage.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (stage.folder / name).write_bytes(content)
    for name in files:
        stage.attach(stage.folder / name)
    mistakes = page.render_mistakes(table, replicates, data["name"], stage.outputs.inputs)
    with atomic(stage.project.mistakes_page) as scratch:
        scratch.write_text(mistakes, encoding="utf-8")

    evaluations = [evaluated.evaluation for evaluated in replicates]
    stage.run.log(setting_metrics(evaluations, featured_method(evaluations[0])))
    stage.run.tags |= {**name_tags(evaluations[0]), NOTE_TAG: description(table)}
    stage.run.tags[MEASURE_TAG] = table.rows[0].measure
    if table.recommended:
        stage.run.tags[RECOMMENDED_TAG] = table.recommended.row
    if not under_adame_run():
        show(table)
    if submission and (reason := why_not_submit(replicates[0], len(replicates))):
        warn(reason)


def show(table: "ResultsTable") -> None:
    """Print one table and the advice on stdout. The report holds the rest."""
    from adame.evaluation.display import visible
    from adame.evaluation.report.blocks import caption, overview

    show_block(overview(table), *[caption(table)] * (len(table.replicates) > 1))
    say("")
    for number, text in enumerate(table.advice):
        say(visible(text), "" if number else "bold")
    say("")
    say("All figures: results/report.html. Mistakes, kept private: .adame/mistakes.html")
    if table.recommended and not (table.smoke or table.warning):
        say("Next: adame export DIR --row recommended")
    if table.warning:
        warn(visible(table.warning))


def show_block(block: "Block", *notes: str) -> None:
    say(block.title, "bold")
    out().print(_grid(block, out().width))
    for text in (*notes, *block.notes):
        say(text, "dim")


def _grid(block: "Block", width: int) -> "Grid":
    from rich.box import SIMPLE_HEAD
    from rich.table import Table as Grid
    from rich.text import Text

    from adame.evaluation.report.narrow import fitted

    columns = fitted(block, width, printable)
    grid = Grid(box=SIMPLE_HEAD, padding=(0, 1, 0, 0), pad_edge=False, show_edge=False)
    for place, (heading, *_) in columns.items():
        grid.add_column(Text(heading), justify="right" if place else "left", overflow="fold")
    for number, line in enumerate(block.lines, 1):
        grid.add_row(*(Text(columns[k][number], "bold" if k in line.bold else "") for k in columns))
    return grid
