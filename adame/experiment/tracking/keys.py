"""The names of our tags, and users' names as parts of MLflow keys.

One key that MLflow refuses loses its whole batch.
"""

import re
import unicodedata

from adame.provenance.hashing import digest

MEASURE_TAG, RECOMMENDED_TAG = "adame.measure", "adame.recommended"
TRIAL_TAG, CHOSEN_TAG = "adame.trial_of", "adame.chosen"
"""On the run of a trial: the name of its row, and that the row takes its params."""

_LONGEST = 60
_PLAIN = re.compile(rf"[A-Za-z0-9_-]{{1,{_LONGEST}}}")


def slug(name: str) -> str:
    """The name itself where it is plain. Any other gets a dot and a hash, so none collide."""
    if _PLAIN.fullmatch(name):
        return name
    letters = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    readable = re.sub(r"[^A-Za-z0-9_-]+", "_", letters).strip("_")[:_LONGEST]
    return f"{readable or 'name'}.{digest(name)[:8]}"
