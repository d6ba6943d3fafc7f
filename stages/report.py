"""`adame report`: the table in each format, the plots and the page."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from .running.stage import Stage, stage_command
from .running.terminal import out, printable, say, under_adame_run, warn

if TYPE_CHECKING:
    from rich.table import Table as Grid

    from adame.evaluation.report.blocks import Block
    from adame.evaluation.report.table import Table

_PRINTED = ("official", "errors", "measures", "published")


@stage_command
def report(stage: Stage) -> None:
    """Write results/: the table, the plots and report.html, from every replicate's evaluation.

    The worst mistakes show your examples, so they go to .adame/mistakes.html, which is not shared.

    Example: adame report
    """
    from adame.evaluation.report import page
    from adame.evaluation.report.measured import featured_method
    from adame.evaluation.report.plots import plot_files
    from adame.evaluation.report.table import build_table
    from adame.experiment.reporting.formats import description, table_files
    from adame.experiment.reporting.replicates import load_replicates
    from adame.experiment.reporting.submission import submission_files, why_not_submit
    from adame.experiment.tracking.evaluation_log import (
        MEASURE_TAG,
        RECOMMENDED_TAG,
        name_tags,
        setting_metrics,
    )
    from adame.experiment.tracking.publishing import NOTE_TAG
    from adame.storage import atomic, read_json

    replicates = load_replicates(stage.project, stage.params.replicates)
    table = build_table(stage.params.recipe, replicates, stage.run_id)
    texts, plots = table_files(table), plot_files(table, replicates)
    data = stage.record.dataset | read_json(stage.outputs.folder("download") / "inspection.json")
    texts[page.FILE] = page.render_page(table, replicates, data, plots, stage.run_id)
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

    evaluations = [one.evaluation for one in replicates]
    stage.run.log(setting_metrics(evaluations, featured_method(evaluations[0])))
    stage.run.tags |= {**name_tags(evaluations[0]), NOTE_TAG: description(table)}
    stage.run.tags[MEASURE_TAG] = table.rows[0].measure
    if table.recommended:
        stage.run.tags[RECOMMENDED_TAG] = table.recommended.row
    if not under_adame_run():
        show(table)
    if submission and (reason := why_not_submit(replicates[0], len(replicates))):
        warn(reason)


def show(table: "Table") -> None:
    """Print the main figures on stdout. The files hold more."""
    from adame.evaluation.display import covered, plus_minus, verdict, visible
    from adame.evaluation.report.blocks import blocks, caption

    say(f"Recipe {table.recipe}. {caption(table)}")
    last = table.splits[-1]
    # WILDS' own blocks have a column for each split, so one block of errors is enough.
    splits = [last] if table.rows[0].official else table.splits
    for block in blocks(table):
        if block.kind in _PRINTED and block.split in (None, *splits):
            say("")
            say(block.title, "bold")
            for grid in _grids(block, out().width):
                out().print(grid)
            if block.kind == "published":
                say(" ".join(block.notes), "dim")
    say("")
    rivals = [(row, row.adame_less_this["worst"]) for row in table.on(last) if row.adame_less_this]
    if rivals:
        rival, gap = min(rivals, key=lambda pair: pair[0].lead.worst.mean)
        say(visible(f"Worst on {last}, adame against {rival.method}: {verdict(gap)}"))
    rows = [row for row in table.rows if row.split in splits]
    if any(row.certificate is not None for row in rows):
        confidence = f"{100 * (1 - table.delta):.10g}%"
        say(f"The certificate holds at {confidence} for {covered(rows[0].measure)}, no others.")
    notes = [row.certificate_note for row in rows if not row.certificate]
    for note in filter(None, dict.fromkeys(notes)):
        say(visible(note))
    say("")
    judged = sorted((row.held_out.mean, row.method) for row in table.on(last) if row.held_out)
    if ranked := ", ".join(f"{method} {plus_minus(figure)}" for figure, method in judged):
        say(visible(f"Choose by the worst on held-out training rows, never on {last}: {ranked}."))
    for number, text in enumerate(table.advice):
        say(visible(text), "" if number else "bold")
    say("The report is results/report.html. Its private mistakes are .adame/mistakes.html.", "dim")
    if table.recommended and not (table.smoke or table.warning):
        say("Next: adame export DIR --row recommended")
    if table.warning:
        warn(visible(table.warning))


def _grids(block: "Block", width: int) -> Iterator["Grid"]:
    from rich.box import SIMPLE_HEAD
    from rich.table import Table as Grid
    from rich.text import Text

    from adame.evaluation.report.narrow import fitted

    for number, part in enumerate(fitted(block, width, printable)):
        grid = Grid(box=SIMPLE_HEAD, padding=(0, 1, 0, 0), pad_edge=False, show_edge=False)
        grid.title = " " if number else None
        for column, (heading, *_) in part.items():
            grid.add_column(Text(heading), justify="right" if column else "left", overflow="fold")
        for place, line in enumerate(block.lines, 1):
            cells = (Text(own[place], "bold" if k in line.bold else "") for k, own in part.items())
            grid.add_row(*cells, style="italic" if line.published else None)
        yield grid
