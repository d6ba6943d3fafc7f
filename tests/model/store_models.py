"""Writes `stored/format-N-KIND.zip`: tiny exported models that every later release must open.

    python -m tests.model.store_models

Run it when the format's version rises. It never replaces an archive.
"""

import contextlib
import json
import os
import runpy
import shutil
import tempfile
from pathlib import Path

from adame import load
from adame.migrations import newest_version
from tests.model.exported import evaluated
from tests.projects import adame

VERSION = newest_version("manifest.json")
STORED = Path(__file__).parent / "stored"
SHARED = ("split.folds=2", "methods=[erm-ensemble, adame]", "boost.weak_learner.calls=0")
TREES = "{kind: trees, rounds: 6, adapt_rounds: 3, extra_rounds: 0, depth: 2, learning_rate: 0.3}"
CNN = "{kind: cnn, size: 16, width: 2, depth: 1, train: {steps: 40}, adapt: {steps: 5}}"
KINDS = {
    "table": (
        "patients.csv",
        "data.label=recovered",
        "data.domain=clinic",
        f"finetune.families={{linear: {{kind: linear}}, trees: {TREES}, "
        "forest: {kind: forest, trees: 3, max_leaves: 8}}",
        f"train_q.learner={TREES}",
        "boost.beta1=0",
    ),
    "text": (
        "reviews.csv",
        "data.text=review",
        "data.label=verdict",
        "data.domain=shop",
        "finetune.families={tfidf: {kind: tfidf, max_terms: 30}}",
        "train_q.learner={kind: tfidf, max_terms: 30}",
    ),
    "image": ("photos", f"finetune.families={{cnn: {CNN}}}", f"train_q.learner={CNN}"),
}


def store(kind, data, *settings):
    project, archive = Path(kind).resolve(), Path(f"{kind}-archive").resolve()
    project.mkdir()
    shutil.move(data, project)
    options = [word for setting in (*SHARED, *settings) for word in ("--set", setting)]
    adame(project, "init", ".", "--data", data, *options).ok()
    adame(evaluated(project), "export", archive / "model", "--no-log").ok()
    shutil.rmtree(archive / "model" / "wheels")  # it is today's code that must read them
    if kind == "image":
        inputs = archive / "inputs"
        inputs.mkdir()
        for path in sorted((project / data).glob("*/round/0.png")):
            shutil.copy(path, inputs / f"{path.parents[1].name}.png")
    else:
        inputs, lines = archive / "inputs.csv", (project / data).read_text().splitlines(True)
        inputs.write_text("".join(lines[::50]))
    expected = load(archive / "model").predict_frame(inputs).to_dict("list")
    (archive / "expected.json").write_text(json.dumps(expected))
    shutil.make_archive(str(STORED / f"format-{VERSION}-{kind}"), "zip", archive)


if __name__ == "__main__":
    os.environ["LOGNAME"] = "someone"
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        runpy.run_path(str(STORED.parents[2] / "docs/tutorials/samples.py"), run_name="__main__")
        for name, arguments in KINDS.items():
            if not (STORED / f"format-{VERSION}-{name}.zip").exists():
                store(name, *arguments)
