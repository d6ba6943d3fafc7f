"""Steps for `partition.json`."""

from typing import Any


def partition_to_3(content: dict[str, Any]) -> dict[str, Any]:
    """Near copies were not looked for, so no split is known to hold any."""
    return {"most_fit_rows": None, **content, "copied_splits": []}
