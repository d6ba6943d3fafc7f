"""Steps for the schema that lies within a manifest or `inputs.json`, and for `examples.json`."""

from typing import Any


def schema_to_3(schema: dict[str, Any]) -> dict[str, Any]:
    """Version 1 listed no categories, and stored a decimal mark only if the user had named it."""
    return {
        **{"thousands": bool(schema.get("decimal")), "domain": [], "header": []},
        **schema,
        "features": [{"known": [], **feature} for feature in schema["features"]],
    }


def examples_to_3(examples: dict[str, Any]) -> dict[str, Any]:
    """The labels' type was not stored, so their models go on giving text."""
    return {**examples, "text_labels": True}
