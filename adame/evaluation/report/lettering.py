"""Users' names in a picture, which has no browser to find a font or to wrap a line."""

from collections.abc import Iterable
from dataclasses import dataclass

from matplotlib import font_manager

from adame.evaluation.display import shortened, visible

_OWN_FONT = "DejaVu Sans"  # it ships with matplotlib


@dataclass(frozen=True)
class Lettering:
    families: list[str]
    missing: frozenset[str]
    """Characters that no installed font has."""

    @classmethod
    def covering(cls, names: Iterable[str]) -> "Lettering":
        families = [_OWN_FONT]
        missing = _lacks(_OWN_FONT, frozenset("".join(map(visible, names))))
        upright = {
            font.name
            for font in font_manager.fontManager.ttflist
            if font.style == "normal"
            and font.weight == 400
            and "last resort" not in font.name.lower()
        }
        for family in sorted(upright, key=lambda name: ("Sans" not in name, name)):
            if missing and (left := _lacks(family, missing)) != missing:
                families.append(family)
                missing = left
        return cls(families, missing)

    def __call__(self, name: str, most: int = 28) -> str:
        """A code point in place of a missing letter keeps two such names apart."""
        spelt = (f"[{ord(c):X}]" if c in self.missing else c for c in visible(name))
        return shortened("".join(spelt), most)


def _lacks(family: str, characters: frozenset[str]) -> frozenset[str]:
    try:
        properties = font_manager.FontProperties(family=[family])
        font = font_manager.get_font(font_manager.findfont(properties, fallback_to_default=False))
    except (OSError, RuntimeError, ValueError):  # removed since it was listed, or only bitmaps
        return characters
    return frozenset(c for c in characters if not font.get_char_index(ord(c)))
