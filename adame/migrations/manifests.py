"""What earlier releases exported: the steps of `manifest.json`, and the files beside it."""

import re
from typing import Any

ENSEMBLE_OF_VERSION_1: dict[str, Any] = {
    "flops": 0.0,
    "rule": {},
    "told": False,
    "halves": [],
    "fallback": None,
    "stand_ins": None,
}
_UNLISTED = re.compile(
    r"README\.md|\.gitattributes|MLmodel|conda\.yaml|python_env\.yaml|requirements\.txt"
    r"|wheels/adame_ml-[^/]+\.whl|model\.onnx|tokenizer(_\d+)?\.json"
)


def written_without_a_list(name: str) -> bool:
    """Whether exports wrote a file of this name before version 4, which lists them."""
    return bool(_UNLISTED.fullmatch(name))


def manifest_to_4(manifest: dict[str, Any]) -> dict[str, Any]:
    """Version 4 has every key, where versions 1 to 3 left out those that came after them.

    It adds the labels' type, and may require the domain. An older model goes on giving its class
    names as text, and on letting the gate guess a domain that is not given.
    """
    sources, evaluation = manifest["sources"], manifest["evaluation"]
    return {
        "calibration": {},
        "code": {"names": [], "libraries": {}},
        **manifest,
        "labels": manifest["class_names"],
        "kinds": [],
        "evaluation": {
            **evaluation,
            "splits": {
                split: {"positive": None, **figures}
                for split, figures in evaluation["splits"].items()
            },
        },
        "ensemble": complete_ensemble(manifest["ensemble"]),
        "sources": {
            "gates": {name: gate for gate, name in enumerate(sources["names"])},
            **sources,
            "q": _complete_gate(sources["q"]),
            "required": False,
        },
    }


def complete_ensemble(ensemble: dict[str, Any]) -> dict[str, Any]:
    """Version 1 had no rules, halves, fallbacks, stand-ins or domain-conditioned members."""
    return {
        **ENSEMBLE_OF_VERSION_1,
        **ensemble,
        "members": [{"view": None, **member} for member in ensemble["members"]],
        "gate": _complete_gate(ensemble["gate"]),
    }


def _complete_gate(gate: dict[str, Any] | None) -> dict[str, Any] | None:
    return gate and {**gate, "member": {"view": None, **gate["member"]}}
