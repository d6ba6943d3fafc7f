"""A project's `dvc.yaml`, which users may have edited, so it gets only what it lacks."""

from typing import Any


def pipeline_with_tune(stages: Any, newest: Any) -> None:
    """Before 0.3 there was no stage `tune`. Both are `stages:` as ruamel reads them."""
    stages.insert(list(stages).index("finetune"), "tune", newest["tune"])
    _after(stages["fingerprint"]["outs"], "outputs/fingerprint/{}.json")
    for name in ("boost", "evaluate"):
        _after(stages[name]["do"]["deps"], "outputs/{}/${{item}}")


def _after(paths: list[str], pattern: str) -> None:
    """Put the path of `tune` after that of `split`."""
    paths.insert(paths.index(pattern.format("split")) + 1, pattern.format("tune"))
