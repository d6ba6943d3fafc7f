"""The steps of `evaluation.json`."""

from copy import deepcopy
from typing import Any


def evaluation_to_2(content: dict[str, Any]) -> dict[str, Any]:
    """Version 2 names the positive class. Before, it was the second of two classes."""
    content = deepcopy(content)
    classes = content.get("class_names", [])
    for method in content.get("methods", {}).values() if len(classes) == 2 else ():
        for figures in filter(None, [method.get("held_out"), *method.get("splits", {}).values()]):
            figures["positive"] = classes[1]
    return content
