"""From a name in a study, such as `heart/adame/test`, to the project and records behind it."""

from dataclasses import replace
from pathlib import Path

from adame.data.names import unknown_name
from adame.errors import InputError
from adame.experiment.audit import origins
from adame.experiment.audit.origins import WORKSPACE, Archive, FetchRevision, Subject
from adame.experiment.params.sections import read_params
from adame.experiment.project.layout import Project
from adame.experiment.project.records import stored_records
from adame.experiment.study.file import projects
from adame.experiment.study.results import STAGE, stored_rows
from adame.experiment.study.table import cell_id
from adame.experiment.tracking.store import Store


def traced(root: Project, name: str, scratch: Path) -> tuple[Archive, Subject]:
    """A cell, a run or a model, with the archive of its project."""
    if cell := _cell(root, name, scratch):
        return cell
    archive = _archive(root, scratch)
    if (found := origins.model_or_run(archive, name)) is None:
        raise unknown_name("ROW", name, [row["id"] for row in stored_rows(root)])
    if found.heads[0].stage == STAGE:
        raise InputError(f"The run {name} joined the table. Trace one of its cells instead.")
    recipe = found.heads[0].run.tags.get("adame.recipe")
    for project in projects(root).values():
        if project.params_file.exists() and read_params(project.params_file).recipe == recipe:
            archive.store = Store(project)  # `data.path` starts from there
    return archive, found


def compared(
    root: Project, names: tuple[str, str], row: str | None, scratch: Path, fetch: FetchRevision
) -> tuple[Archive, list[Subject], str | None]:
    """Both sides, and the row within their projects.

    A revision holds every data set, so `row` or a cell on the other side says which is meant.
    """
    members, archive = projects(root), _archive(root, scratch)
    cells = {name: cell[1] for name in names if (cell := _cell(root, name, scratch))}
    dataset, _, within = (row or "").partition("/")
    if dataset not in members:
        dataset, within = next(iter(cells), "").partition("/")[0], row or ""
    if dataset:
        archive.store = Store(members[dataset])
    sides = []
    for name in names:
        if found := cells.get(name) or origins.model_or_run(archive, name):
            sides.append(found)
        elif dataset or (name != WORKSPACE and (Path(name) / "params.yaml").is_file()):
            sides.append(origins.compared(archive, name, fetch))
        else:
            example = next(iter(members))
            raise InputError(
                f"{name} has several data sets. Choose one: --row {example}/adame/test"
            )
    return archive, sides, within or None


def _cell(root: Project, name: str, scratch: Path) -> tuple[Archive, Subject] | None:
    dataset, _, row = name.partition("/")
    if not row or dataset not in projects(root):
        return None
    archive = Archive(Store(root.member(dataset)), scratch)
    try:
        found = origins.traced(archive, row)
    except InputError:
        if Path(name).is_dir():  # a model that was exported into the project's folder
            return None
        raise
    return archive, replace(found, name=cell_id(dataset, found.row) if found.row else name)


def _archive(root: Project, scratch: Path) -> Archive:
    archive = Archive(Store(root), scratch)
    archive.known += (
        pair for project in projects(root).values() for pair in stored_records(project)
    )
    return archive
