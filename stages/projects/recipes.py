"""`adame recipes`: the experiments that a project can start from."""

from adame.experiment.params.recipes import Recipe, all_recipes
from adame.experiment.study.file import built_in_studies

from ..running.terminal import show_table


def recipes() -> None:
    """List the recipes and the built-in studies, with their cost.

    Start from one with: adame init DIR --recipe NAME, or --study NAME
    """
    parts = ([(recipe.name, recipe.summary, recipe.about("Cost"))] for recipe in all_recipes())
    show_table(["recipe", "what it is", "cost"], *parts, names=3)
    studies = (Recipe(name, text) for name, text in built_in_studies().items())
    parts = ([(study.name, study.summary, study.about("Cost"))] for study in studies)
    show_table(["study", "what it is", "cost"], *parts, names=3)
