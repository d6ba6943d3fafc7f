"""`adame init`: a new project from a recipe, or a study from its file."""

import shlex
from contextlib import chdir
from pathlib import Path
from typing import Annotated

import typer

from adame.data.examples import Examples
from adame.data.inspection import inspect
from adame.data.names import listing
from adame.data.sources.files import detect_kind
from adame.data.sources.locations import exists, locate
from adame.data.splits.splitting import make_partition
from adame.data.splits.time_column import choose_time
from adame.errors import AdameError, InputError
from adame.evaluation.recommendation import rare_class
from adame.experiment.params.preflight import RECIPE_FOR, check_examples, own_examples
from adame.experiment.params.recipes import DEFAULT, find_recipe
from adame.experiment.params.sections import (
    Params,
    data_params,
    located,
    made_relative,
    parse_params,
)
from adame.experiment.params.yaml_file import parse_settings
from adame.experiment.project.creating import check_free, create_project, params_text
from adame.experiment.project.layout import Project
from adame.methods.pool import without_trunks
from adame.provenance import plugins

from ..running.progress import Bars
from ..running.terminal import SetOption, duration, say, warn
from .inspect import show


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The project's folder.")],
    recipe: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="See `adame recipes`. Default: the one that suits --data."
        ),
    ] = None,
    data: Annotated[
        Path | None,
        typer.Option(
            metavar="PATH",
            help="Your table, folder of tables or images, or a quoted pattern. With --study, the "
            "folder that its paths start from.",
        ),
    ] = None,
    study: Annotated[
        str | None,
        typer.Option(
            metavar="FILE",
            help="Write a project for each data set of this study file, or of a built-in study.",
        ),
    ] = None,
    settings: SetOption = None,
) -> None:
    """Write a project: params.yaml and dvc.yaml, with git and DVC set up.

    Example: adame init heart --data heart.csv --set data.label=disease --set data.domain=hospital
    """
    root = folder.expanduser().resolve()
    if study is not None:
        if recipe:
            raise InputError("A study names each data set's recipe itself. Leave --recipe out.")
        _init_study(folder, study, data, settings or [])
        return
    check_free(root)
    values = dict(parse_settings(settings or ()))
    if data is None and (named := values.get("data.path")):
        data = root / str(named) if exists(root / str(named)) else Path(str(named))
    if data is not None:
        data = _found(data, must_exist=not (recipe and values.get("data.mirror")))
        values["data.path"] = str(data)
    chosen = find_recipe(recipe or (_recipe_for(data, settings or []) if data else DEFAULT))
    text = params_text(chosen.text, values.items())
    params = parse_params(text)
    examples = _check_data(params, root, chosen.name)
    if examples is not None and params.data.time is None and "data.time" not in values:
        examples, text = _decide_on_time(text, examples, params)
    undecided = params.split.scheme == "crossfit" and "split.scheme" not in values
    if examples is not None and undecided and without_trunks(params.finetune) != params.finetune:
        text = _decide_on_trunks(text, examples, params)
    text = params_text(text, made_relative(params.data, root).items())
    create_project(root, text, located(parse_params(text).data, root), warn)

    say(f"Wrote a project in {folder}, from the recipe {chosen.name}.", "bold")
    if examples is not None and examples.inputs.kind == "table":
        with chdir(root):  # where the paths in a method's params start
            say(f"Cost: {_estimate(examples, params)}")
    elif cost := chosen.about("Cost"):
        say(f"Cost: {cost}" + " `adame plan` estimates it for your data." * (examples is not None))
    say(f"Next: cd {shlex.quote(str(folder))} && adame run")


def _init_study(folder: Path, source: str, data: Path | None, settings: list[str]) -> None:
    from adame.experiment.study.building import Builder

    with Bars() as bars:
        builder = Builder(Project.at(folder.expanduser()), bars.show, warn)
        study = builder.create(source, parse_settings(settings), data and _found(data, True))
    say(
        f"Wrote a study in {folder}, with a project for each of: {listing(study.datasets)}.", "bold"
    )
    say("It has its own copy of the study file, study.yaml, and of your plugins. Edit those.")
    say(f"Next: cd {shlex.quote(str(folder))} && adame run")


def _found(data: Path, must_exist: bool) -> Path:
    found = locate(str(data), Path.cwd())
    if must_exist and not exists(found):
        raise InputError(f"--data {data} does not exist. Name your table, or a folder or pattern.")
    return found


def _recipe_for(data: Path, settings: list[str]) -> str:
    return RECIPE_FOR[detect_kind(data, data_params({"whole_row": True}, settings).columns)]


def _check_data(params: Params, root: Path, recipe: str) -> Examples | None:
    """Read a user's own data now, so that a fault in it leaves no project behind."""
    plugins.use_folder(root)
    if params.data.source == "files" and params.data.path is None:
        raise InputError(f"The recipe {recipe} needs your data. Add --data PATH.")
    with Bars() as bars:
        examples = own_examples(params, root, bars.show)
    check_examples(params, examples)
    if examples is None:
        return None
    if examples.times is not None:
        make_partition(examples, params.split, params.replicates[0])
    show(inspect(examples))
    plain = examples.class_names and params.objective == "error" and not params.costs
    if plain and (rare := rare_class(examples.labels)) is not None:
        say(
            f"The class {examples.class_names[rare]!r} has {(examples.labels == rare).mean():.1%} "
            "of the rows, so a model can have a low error and never find it. To count all classes "
            "equally, use `adame run --set objective=balanced`.",
            "yellow",
        )
    return examples


def _decide_on_time(text: str, examples: Examples, params: Params) -> tuple[Examples, str]:
    choice = choose_time(examples, params.split)
    if choice.note:
        say(choice.note)
    chosen = [("data.time", choice.column)] if choice.column else []
    return choice.examples, params_text(text, chosen)


def _decide_on_trunks(text: str, examples: Examples, params: Params) -> str:
    from adame.experiment.planning.forecast import can_fine_tune

    if can_fine_tune(examples, params):
        say("A trunk will be fine-tuned, so split.scheme is mixed. Set it to crossfit for none.")
        return params_text(text, [("split.scheme", "mixed")])
    cause = "time_limit is too short" if params.time_limit else "there is no GPU"
    say(f"No trunk will be fine-tuned, as {cause}. To have one, set split.scheme to mixed.")
    return text


def _estimate(examples: Examples, params: Params) -> str:
    """Only tables are timed here: an encoder takes too long to download and load."""
    from adame.experiment.planning.forecast import Forecast

    try:
        seconds = Forecast(examples, params).roughly()
    except (AdameError, OSError) as error:  # The project stands, and can still be changed.
        return f"unknown. {error}"
    return (
        f"about {duration(seconds)} of training on these {len(examples):,} rows, besides starting "
        "each stage. `adame plan` gives a closer estimate."
    )
