"""`params.yaml` has no version, so a key that a release accepted is dropped as the file is read."""

from typing import Any

_RETIRED = (("baselines", "student_copies"),)


def without_retired_keys(tree: Any) -> Any:
    """`tree` is whatever the file holds. It is checked afterwards."""
    for section, key in _RETIRED:
        if isinstance(tree, dict) and isinstance(entries := tree.get(section), dict):
            tree = tree | {section: {name: entries[name] for name in entries if name != key}}
    return tree
