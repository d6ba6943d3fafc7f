"""`adame join`: the last stage of a study, which makes one table of its projects' results."""

from adame.experiment.project.layout import Project
from adame.experiment.study.formats import joined_blocks
from adame.experiment.study.results import current_table, failure, write_results
from adame.experiment.study.table import StudyTable

from .report import show_block
from .running.terminal import say, warn


def join() -> None:
    """Write the study's results/: methods down and data sets across, in each format.

    It exits with 1 if a data set has failed, once it has joined the others.
    """
    root = Project.here().as_study()
    table = current_table(root)
    write_results(root, table, warn)
    show(table)
    if table.failed:
        raise failure(table.failed)


def show(table: StudyTable) -> None:
    show_block(joined_blocks(table)[0])
    say("")
    say("Intervals, cost and each domain: results/report.html. For a paper: results/table.tex")
