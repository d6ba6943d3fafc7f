"""The steps of `evaluation.json`."""

from copy import deepcopy
from typing import Any


def evaluation_to_2(content: dict[str, Any]) -> dict[str, Any]:
    """Version 2 names the positive class, and always has `metrics`.

    Before, the positive class was the second of two. The earliest files have only the error, with
    no interval.
    """
    content = deepcopy(content)
    classes = content.get("class_names", [])
    for method in content.get("methods", {}).values():
        for figures in filter(None, [method.get("held_out"), *method.get("splits", {}).values()]):
            if len(classes) == 2:
                figures["positive"] = classes[1]
            if not figures.get("metrics"):
                figures["metrics"] = {"error": _error_as_metric(figures)}
    return content


def _error_as_metric(figures: dict[str, Any]) -> dict[str, Any]:
    overall = {part: {"mean": figures.get(part)} for part in ("worst", "uniform", "average")}
    domains = figures.get("domains", {}).items()
    return overall | {"domains": {name: {"mean": domain.get("error")} for name, domain in domains}}
