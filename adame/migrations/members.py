"""The steps of `members.json` and `ensembles.json`, which the training stages write."""

from typing import Any

from adame.migrations.manifests import ENSEMBLE_OF_VERSION_1


def members_to_3(content: dict[str, Any]) -> dict[str, Any]:
    """Earlier members learnt values that were scaled by their mean, whatever the loss was."""
    members = [{"view": None, **member} for member in content["members"]]
    return {**content, "members": members, "by_median": False}


def members_to_4(content: dict[str, Any]) -> dict[str, Any]:
    """Version 4 says how values were scaled. Version 3 took the median if the loss asked for it.

    It also marks refitted members, and has each model's cost of prediction, which was not counted.
    """
    members = [
        {**member, "refitted": False, "models": [{"costs": {}, **m} for m in member["models"]]}
        for member in content["members"]
    ]
    return {"by_median": True, **content, "members": members}


def ensembles_to_4(content: dict[str, Any]) -> dict[str, Any]:
    """Version 4 has every key, where earlier versions left out those that came after them."""
    return {**content, "ensembles": {n: _complete(e) for n, e in content["ensembles"].items()}}


def _complete(ensemble: dict[str, Any]) -> dict[str, Any]:
    complete = {**ENSEMBLE_OF_VERSION_1, **ensemble}
    return {**complete, "halves": [_complete(half) for half in complete["halves"]]}
