"""Writes the checkout's files that have their source in the code. Run it as `make generate`."""

import dataclasses
import json
import typing
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from adame.experiment.params.recipes import DEFAULT, find_recipe
from adame.experiment.params.sections import Params
from adame.experiment.params.validation import LIMITS, choices
from adame.experiment.project.creating import params_text, project_files
from adame.learners.registry import AnyLearner

ROOT = Path(__file__).parents[1]

INTRO = """\
# Params

<!-- Written by `make generate`, from the dataclasses. -->

This page lists every key of `params.yaml`. Edit that file, or set keys on the command line,
where each value is YAML. A key that the file leaves out has the default below. An unknown key, or a
value out of range, stops the pipeline before any stage runs.

```sh
adame run --set boost.floor=0.1 --set 'replicates=[0, 1, 2]'
adame run --set 'finetune.families.big={kind: timm, model: resnet50.a1_in1k}'   # add a family
adame run --set finetune.families.big=null                                      # drop it
```
"""

LEARNERS = """\
## Learners

`train_q.learner` and the entries of `finetune.families` are learners. Each has a `kind`, which may
be [a plugin](extending.md), and that kind's keys. A network's `train` and `adapt` take
[further keys](#within-train-adapt), where null stands for the learner's own default.
"""


def generated_files() -> dict[str, str]:
    default = params_text(find_recipe(DEFAULT).text)
    return {**project_files(), "params.yaml": default, "docs/params.md": _params_page()}


def _params_page() -> str:
    parts = [INTRO, _table(_rows(Params, None, "", nested=False))]
    for field in dataclasses.fields(Params):
        if dataclasses.is_dataclass(field.type):
            parts += [f"## `{field.name}`\n", _table(_rows(field.type, None, f"{field.name}."))]
    parts.append(LEARNERS)
    shared: dict[Any, list[str]] = {}
    for kind, learner in choices(AnyLearner).items():
        reads = ", ".join(f"{name}s" for name in learner.reads)
        about = f"{_summary(learner)} It reads: {reads}.\n"
        parts += [f"### `kind: {kind}`\n", about, _table(_rows(learner, None, "", nested=False))]
        for field in dataclasses.fields(learner):
            if dataclasses.is_dataclass(field.type):
                shared.setdefault(field.type, []).append(field.name)
    for section, names in shared.items():
        title = ", ".join(f"`{name}`" for name in dict.fromkeys(names))
        parts += [f"### Within {title}\n", _table(_rows(section, None, ""))]
    return "\n".join(parts)


def _rows(cls: Any, instance: Any, prefix: str, nested: bool = True) -> Iterator[list[str]]:
    for field in dataclasses.fields(cls):
        default = getattr(instance, field.name) if instance else field.default
        default = {} if field.default_factory is dict else default
        about = field.metadata.get("description")
        if dataclasses.is_dataclass(field.type) and nested:
            given = None if default is dataclasses.MISSING else default
            yield from _rows(field.type, given, f"{prefix}{field.name}.")
        elif about and field.name != "kind":
            yield [f"`{prefix}{field.name}`", _shown(default), _range(field), about]


def _shown(default: Any) -> str:
    if default is dataclasses.MISSING:
        return "required"
    if dataclasses.is_dataclass(default):
        ours = {f.name: getattr(default, f.name) for f in dataclasses.fields(default)}
        plain = {f.name: f.default for f in dataclasses.fields(default)}
        default = {name: value for name, value in ours.items() if value != plain[name]}
    return "`" + json.dumps(default, default=vars).replace('"', "") + "`"


def _range(field: dataclasses.Field[Any]) -> str:
    if typing.get_origin(field.type) is typing.Literal:
        return ", ".join(f"`{option}`" for option in typing.get_args(field.type))
    limits = ((words, field.metadata.get(name)) for name, words in LIMITS.items())
    return ", ".join(f"{words} {limit:g}" for words, limit in limits if limit is not None)


def _summary(cls: Any) -> str:
    return " ".join(cls.__doc__.split("\n\n")[0].split())


def _table(rows: Iterator[list[str]]) -> str:
    lines = [["key", "default", "range", "meaning"], ["---"] * 4, *rows]
    return "".join(
        "| " + " | ".join(c.replace("|", "\\|") for c in line) + " |\n" for line in lines
    )


if __name__ == "__main__":
    for name, text in generated_files().items():
        (ROOT / name).write_bytes(text.encode())
