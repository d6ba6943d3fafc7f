"""The model card: an exported model's manifest, as a page of Markdown."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from adame.core.intervals import RANKING
from adame.data.splits.splitting import UNSEEN
from adame.evaluation.display import (
    NONE,
    SMOKE,
    covered,
    escaped,
    grid,
    plus_minus,
    title,
    upper_limit,
)
from adame.model.folder import MLMODEL, model_files
from adame.provenance.storage import read_json

_INPUTS = {
    "image": "Images: a folder, a ZIP archive, one file, or a table with the column",
    "text": "Texts: a table with the column",
}
_DECIDED = " The objective and its costs decide the prediction, which need not be the likeliest."
_FLAGGED = "This is about `prediction`. Another threshold on the probabilities promises nothing."
_UNSEEN = "Each domain is answered by a fit that never saw it, which may not be this model."
_TOLD = (
    "An input names its source in {}, or `--domain` does. Otherwise the gate guesses it, and "
    "the figures below do not hold: they were measured with every source given."
)
_REQUIRED = (
    "An input must name its source in {}, or `--domain` must. Where that is empty or new, the gate "
    "guesses it, and the figures below do not hold: they were measured with every source given."
)
_KEPT = {
    ("linear", "lightgbm", "trees", "forest", "mlp", "stumps", "whole-row"): (
        "For a table, the categories and codes that three or more training groups have, and each "
        "numeric column's mean, spread, rough range and thresholds."
    ),
    ("tfidf", "whole-row"): "Hashes of the words that three or more training groups have.",
    ("network",): (
        "A network's weights, which can memorise examples, and for texts the words that three or "
        "more training groups have."
    ),
    ("hog", "patches", "frozen"): (
        "With a kernel, its landmarks. Each is the mean of the features of three similar training "
        "examples from different groups."
    ),
    ("sklearn", "custom"): (
        "All that your own estimator or learner stores, which AdaME does not check. Nearest "
        "neighbours and support vector machines store whole rows, and an encoder every category."
    ),
}
"""What the models of each format keep of their training data."""
_OTHER_LEARNERS = (
    "**These models may keep more than that.** Another version of AdaME trained them, and may have "
    "kept categories, words or features of single examples. Run the project again, and export it "
    "again, before you publish this folder."
)


def model_card(folder: Path, manifest: Mapping[str, Any]) -> str:
    """It follows from the folder alone, so that a card which differs from it has been edited."""
    signature = json.loads((folder / MLMODEL).read_bytes())["signature"]
    titles = [column["name"] for column in json.loads(signature["inputs"])]
    kinds = [_kind(folder, member) for member in manifest["ensemble"]["members"]]
    source, evaluation = manifest["provenance"], manifest["evaluation"]
    origin = f"the recipe {escaped(source['recipe'])}" if "recipe" in source else "an estimator"
    classes, domain_columns = _names(manifest["class_names"]), _names(manifest["schema"]["domain"])
    needs_domain = _REQUIRED if manifest["sources"]["required"] else _TOLD
    flagging = manifest["ensemble"]["rule"].get("flagging")
    weighs = bool(manifest["ensemble"]["rule"]) and not flagging
    lines = [
        f"# {escaped(source['method'])}, from {origin}",
        *([f"**{SMOKE}.** Do not ship this model."] if source.get("smoke") else []),
        "In this folder and a new environment; or leave out `pip` where AdaME is installed:",
        "```sh\npip install -r requirements.txt\nadame predict . INPUT --out predictions.csv\n```",
        '```python\nimport adame\n\nadame.load(".").predict(inputs)\n```',
        "## Inputs and outputs",
        _inputs(manifest["schema"], titles),
        f"Classes: {classes}.{_DECIDED * weighs}" if classes else "It predicts a number.",
        f"Sources: {_names(manifest['sources']['names'])}. "
        + (
            needs_domain.format(domain_columns)
            if domain_columns
            else "An input needs no source or label."
        ),
    ]
    if names := manifest["code"]["names"]:
        lines.append(f"It runs outside code, and so needs `--trust-code`: {_names(names)}.")
    if flagging:
        lines += ["## The requirement", escaped(flagging["note"]), _FLAGGED]
    if "refit" in source:
        lines += ["## Which fit the figures are from", refit_note(source["refit"])]
    for split, figures in evaluation["splits"].items():
        lines += _errors(split, figures, evaluation["delta"])
    lines += [*_weights(manifest, kinds), *_kept(manifest), *_provenance(manifest)]
    return "\n\n".join(lines) + "\n"


def refit_note(refit: Mapping[str, Any]) -> str:
    exported, evaluated = (
        "{rows:,} rows, from {start} to {end}".format_map(refit[fit])
        for fit in ("exported", "evaluated")
    )
    return (
        f"This model was refitted on all {exported}, so no row was left to test it. The figures "
        f"are those of the same method when it was fitted on {evaluated}."
    )


def _kind(folder: Path, member: Mapping[str, Any]) -> str:
    """The format of the member's innermost model, since one model can wrap another."""
    with model_files(folder, member["models"][0]) as files:
        innermost = max(files.rglob("model.json"), key=lambda file: len(file.parts))
        return str(read_json(innermost)["model"])


def _kept(manifest: Mapping[str, Any]) -> list[str]:
    if not (kinds := manifest["kinds"]):
        return []
    always = (
        "The names of the columns, classes and sources, and the figures above.",
        "For a table, how many of each source's examples have each common category or lie between "
        "round numbers, column by column, to tell when inputs change.",
        "The sizes of some errors on training examples, with no input beside them, for sets and "
        "intervals.",
    )
    kept = [*always, *(text for formats, text in _KEPT.items() if set(formats) & set(kinds))]
    return [
        "## What it keeps of the training data",
        "\n".join(f"- {text}" for text in kept),
        *([_OTHER_LEARNERS] if manifest["provenance"].get("other_learners") else []),
        "It was not trained with differential privacy. The folder holds no path or user name.",
    ]


def _inputs(schema: Mapping[str, Any], titles: Sequence[str]) -> str:
    if schema["kind"] in _INPUTS:
        return f"{_INPUTS[schema['kind']]} {escaped(schema['column'])}."
    columns = (
        f"{name} ({feature['type']})"
        for name, feature in zip(titles, schema["features"], strict=False)
    )
    return f"A table with these columns, in any order: {_names(columns)}."


def _errors(split: str, figures: Mapping[str, Any], delta: float) -> list[str]:
    measure = figures["measure"]
    metric, name = figures["metrics"][measure], title(measure)
    rows = [
        [
            domain,
            f"{figures['domains'][domain]['n']:,}",
            plus_minus(figure["mean"]),
            _limit(figures["domains"][domain]["limit"]),
        ]
        for domain, figure in metric["domains"].items()
    ]
    worst, uniform, average = (
        plus_minus(metric[k]["mean"]) for k in ("worst", "uniform", "average")
    )
    lines = [
        f"## Errors on {escaped(split)}",
        *([_UNSEEN] if split == UNSEEN else []),
        _table(["domain", "rows", name, "upper limit"], rows),
        f"The worst domain's {name} is {worst}. The mean is {uniform} over domains and "
        f"{average} over examples.",
    ]
    if ranked := [name for name in RANKING if figures["positive"] and name in figures["metrics"]]:
        lowest = (
            f"{title(k)} is {plus_minus(figures['metrics'][k]['worst']['mean'])}" for k in ranked
        )
        lines.append(
            f"The positive class is {escaped(figures['positive'])}. For it, the lowest "
            f"{' and the lowest '.join(lowest)}, over the domains."
        )
    if figures["certificate"] is not None:
        lines.append(
            f"**Certificate: {upper_limit(figures['certificate'])}.** With probability "
            f"{1 - delta:g}, the {name} on {covered(measure)} is at most this. It says "
            "nothing of a new domain or a later time, and does not cover `--fast`. "
            "`adame mixture` checks whether new inputs look like these."
        )
    return lines + ([escaped(figures["certificate_note"])] if figures["certificate_note"] else [])


def _weights(manifest: Mapping[str, Any], kinds: Sequence[str]) -> list[str]:
    ensemble = manifest["ensemble"]
    gates = manifest["sources"]["names"] if ensemble["gate"] else ["weight"]
    rows = [
        [member["name"], kinds[index], *(f"{weights[index]:.3f}" for weights in ensemble["alpha"])]
        for index, member in enumerate(ensemble["members"])
        if any(weights[index] for weights in ensemble["alpha"])  # others only serve as a parent
    ]
    under = " Each column holds the weights under one source's gate." * bool(ensemble["gate"])
    return [
        "## Members",
        f"Models that a prediction can need: {manifest['evaluation']['networks']}.{under}",
        _table(["member", "model", *gates], rows),
    ]


def _provenance(manifest: Mapping[str, Any]) -> list[str]:
    source = manifest["provenance"]
    if "records" not in source:  # an estimator's model has no run to point to
        return []
    evaluate = source["records"][-1]
    facts = {
        "table row": source["row"],
        "replicate": source["replicate"],
        "MLflow run": source["run"],
        "data": evaluate["dataset"].get("name", NONE),
        "data hash": source["data_hash"],
        "params hash": source["params_hash"],
        "code hash": source["code_hash"],
        "git commit": evaluate["run"]["tags"].get("mlflow.source.git.commit", NONE),
        "adame-ml": manifest["release"],
    }
    return [
        "## Provenance",
        _table(["what", "value"], [[name, str(value)] for name, value in facts.items()]),
        "`manifest.json` holds the record of every stage, with its params and package versions.",
    ]


def _limit(limit: float | None) -> str:
    return NONE if limit is None else upper_limit(limit)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return grid([*map(escaped, header)], ([*map(escaped, row)] for row in rows))


def _names(names: Iterable[str]) -> str:
    return ", ".join(map(escaped, names))
