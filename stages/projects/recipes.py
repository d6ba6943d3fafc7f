"""`adame recipes`: the experiments that a project can start from."""

from adame.experiment.params.recipes import all_recipes

from ..running.terminal import show_table


def recipes() -> None:
    """List the recipes, with their cost.

    Start from one with: adame init DIR --recipe NAME
    """
    parts = ([(recipe.name, recipe.summary, recipe.about("Cost"))] for recipe in all_recipes())
    show_table(["recipe", "what it is", "cost"], *parts, names=3)
