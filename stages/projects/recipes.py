"""`adame recipes`: the experiments that a project can start from."""

from ..running.terminal import out


def recipes() -> None:
    """List the recipes, with their cost.

    Start from one with: adame init DIR --recipe NAME
    """
    from rich.box import SIMPLE
    from rich.table import Table

    from adame.experiment.params.recipes import all_recipes

    table = Table(box=SIMPLE, show_lines=True)
    table.add_column("recipe", style="bold", no_wrap=True)
    table.add_column("what it is")
    table.add_column("cost")
    for recipe in all_recipes():
        table.add_row(recipe.name, recipe.summary, recipe.about("Cost"))
    out().print(table)
