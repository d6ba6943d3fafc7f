"""The params files in `adame/recipes`. Each opens with a summary, its command and its cost."""

from dataclasses import dataclass
from importlib.resources import files
from itertools import takewhile

from adame.data.names import unknown_name

DEFAULT = "digits"


@dataclass(frozen=True)
class Recipe:
    name: str
    text: str

    @property
    def summary(self) -> str:
        return self._header[0]

    def about(self, title: str) -> str:
        """What follows `title:` in the header: `Command`, `Cost` or `Expect`."""
        lines = (line for line in self._header if line.startswith(f"{title}: "))
        return next(lines, "").removeprefix(f"{title}: ")

    @property
    def _header(self) -> list[str]:
        comments = takewhile(lambda line: line.startswith("#"), self.text.splitlines())
        # An indented line continues the one before it.
        joined = "\n".join(comments).replace("\n#  ", " ")
        return [" ".join(line[1:].split()) for line in joined.splitlines()]


def all_recipes() -> list[Recipe]:
    """The default first, then those for users' data, then the rest by name."""
    found = [
        Recipe(file.name.removesuffix(".yaml"), file.read_text(encoding="utf-8"))
        for file in files("adame.recipes").iterdir()
        if file.name.endswith(".yaml")
    ]
    return sorted(
        found, key=lambda recipe: (recipe.name != DEFAULT, "-" in recipe.name, recipe.name)
    )


def find_recipe(name: str) -> Recipe:
    recipes = all_recipes()
    for recipe in recipes:
        if recipe.name.casefold() == name.casefold():
            return recipe
    raise unknown_name("--recipe", name, [recipe.name for recipe in recipes])
