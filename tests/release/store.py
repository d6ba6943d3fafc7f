"""Writes `stored/VERSION/`: what a user of this release has, and every later one must accept.

    python -m tests.release.store

Run it on the commit that is released. It never replaces a file.
"""

import json
import lzma
import os
import re
import runpy
import shlex
import shutil
import socket
import sys
import tarfile
from importlib import metadata
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

import pandas as pd

from tests.pipeline.terminal import open_terminal
from tests.release import program

CHECKOUT = Path(__file__).parents[2]
STORED = Path(__file__).with_name("stored")

SHARED = ("split.folds=2", "boost.rounds=4", "boost.beta1=0", "methods=[erm, q-ensemble, adame]")
TREES = (
    "{kind: trees, rounds: 10, adapt_rounds: 6, extra_rounds: 0, depth: 2, learning_rate: 0.4, "
    "leaf_rows: 4, penalty: 1, column_share: 1}"
)
STEPS = "train: {steps: 40}, adapt: {steps: 5}"
CNN = f"{{kind: cnn, size: 16, width: 2, depth: 1, {STEPS}}}"
TABLE = (
    "data.domain=clinic",
    "data.group=patient",
    f"finetune.families={{linear: {{kind: linear}}, trees: {TREES}, mlp: {{kind: mlp, width: 8}}, "
    "extra-trees: {kind: extra-trees, trees: 4}}",
    "train_q.learner={kind: mlp, width: 8}",
)
PROJECTS = {
    "table": ("data.csv", "data.label=Grade", *TABLE),
    "regression": (
        "data.csv",
        "data.label=dose",
        "data.task=regression",
        "data.domain_known=true",
        "loss=absolute",
        *TABLE,
    ),
    "text": (
        "data.csv",
        "data.text=review",
        "data.label=verdict",
        "data.domain=shop",
        "split.scheme=mixed",
        "finetune.families={tfidf: {kind: tfidf, max_terms: 30}, "
        f"tuned: {{kind: trunk, pretrained: false, max_tokens: 16, {STEPS}}}}}",
        "train_q.learner={kind: tfidf, max_terms: 30}",
        "boost.weak_learner.calls=0",
        "methods=[erm, expert-*, adame]",
    ),
    "image": (
        "photos",
        f"finetune.families={{cnn: {CNN}, hog: {{kind: hog, size: 16, cells: 2, landmarks: 8}}}}",
        f"train_q.learner={CNN}",
        "boost.weak_learner.calls=0",
    ),
}
INPUTS = {**dict.fromkeys(PROJECTS, "inputs.csv"), "image": "inputs"}
ANSWERS = ("trace adame/test", "compare model", "mixture model {inputs}")
"""Commands whose `--json` is kept."""


def write_data(kind, folder):
    """The training data, and a few inputs to predict."""
    samples = runpy.run_path(str(CHECKOUT / "docs/tutorials/samples.py"))
    folder.mkdir(parents=True)
    if kind == "image":
        for camera in ("day", "night"):
            for shape in ("round", "square"):
                names = [f"photos/{camera}/{shape}/{number}.png" for number in range(20)]
                for name in (*names, f"inputs/{camera}-{shape}.png"):
                    photo = samples["photo"](camera, shape).resize((16, 16)).quantize(4)
                    samples["write_photo"](photo, folder / name)
        return
    if kind == "text":
        frame = pd.DataFrame(map(samples["review"], ["books"] * 100 + ["tools"] * 60))
    else:
        frame = program.patients(300)
    frame.to_csv(folder / "data.csv", index=False)
    frame[::10].to_csv(folder / "inputs.csv", index=False)


def finish(sh, kind):
    data, *settings = PROJECTS[kind]
    options = [word for setting in (*SHARED, *settings) for word in ("--set", setting)]
    sh(shlex.join(["adame", "init", ".", "--data", data, *options])).ok()
    sh.commit()
    sh(f"adame run && adame export model --register {kind} && adame verify").ok()
    sh(f"mkdir expected && adame predict model {INPUTS[kind]} --out expected/whole.csv").ok()
    sh(f"adame predict model {INPUTS[kind]} --fast --out expected/fast.csv").ok()
    inspect = ["inspect data.csv --label Grade --domain clinic"] * (kind == "table")
    for line in (*ANSWERS, *inspect):
        sh(
            f"adame {line.format(inputs=INPUTS[kind])} --json > expected/{line.split()[0]}.json"
        ).ok()
    for name in (".git", ".dvc/tmp"):
        shutil.rmtree(sh / name)
    (sh / ".adame/python").unlink()


def store_projects(target):
    """One archive in which equal files are links: every stage keeps a copy of the source."""
    home = Path(gettempdir()) / "projects"  # records keep their path, so it must say nothing
    home.mkdir()
    with TemporaryDirectory() as scratch, open_terminal(Path(scratch)) as terminal:
        for kind in PROJECTS:
            write_data(kind, home / kind)
            finish(terminal.cd(home / kind), kind)
    pack(home, target)
    shutil.rmtree(home)


def pack(home, target):
    first = {}
    files = sorted(path for path in home.rglob("*") if path.is_file())
    for path in files:
        check_anonymous(path, path.read_bytes())
    with tarfile.open(target, "x:xz", preset=9 | lzma.PRESET_EXTREME) as archive:
        for path in sorted(files, key=lambda path: (path.suffix == "", path.suffix, path.name)):
            entry = tarfile.TarInfo(path.relative_to(home).as_posix())
            if (name := first.setdefault(path.read_bytes(), entry.name)) == entry.name:
                entry.size = path.stat().st_size
            else:
                entry.type, entry.linkname = tarfile.LNKTYPE, name
            with path.open("rb") as file:
                archive.addfile(entry, file)


def check_anonymous(name, content):
    for private in (CHECKOUT, sys.prefix, f"{Path.home()}/", f'"{socket.gethostname()}"'):
        assert str(private).encode() not in content, f"{name} holds {private}"


def store_interface(target):
    target.write_text(json.dumps({"commands": commands(), "params": params()}, indent=1) + "\n")


def commands():
    """By command, each spelling of each flag, and how many values it takes."""
    from adame_stages.cli import _app
    from typer.main import get_command

    return {
        name: {
            flag: 0 if option.is_flag else option.nargs
            for option in command.params
            if option.param_type_name == "option"
            for flag in (*option.opts, *option.secondary_opts)
        }
        for name, command in get_command(_app("")).commands.items()
    }


def params():
    """Each key of the reference with its default. Each kind of learner is a family."""
    tables = {}
    for section in re.split(r"^#+ ", (CHECKOUT / "docs" / "params.md").read_text(), flags=re.M):
        rows = re.findall(r"^\| `([\w.]+)` \| `(.*?)` \|", section, flags=re.M)
        tables[section.partition("\n")[0].replace("`", "")] = dict(rows)
    within = {"augment": tables.pop("Within augment"), "train": tables.pop("Within train, adapt")}
    within["adapt"] = within["train"]
    keys = {}
    for title, table in tables.items():
        kind = title.removeprefix("kind: ")
        prefix = f"finetune.families.{kind}." if kind != title else ""
        for key, default in ({"kind": kind, **table} if prefix else table).items():
            if key in within:
                keys |= {f"{prefix}{key}.{inner}": value for inner, value in within[key].items()}
            else:
                keys[prefix + key] = default
    return keys


if __name__ == "__main__":
    os.environ |= {"LOGNAME": "someone", "OMP_NUM_THREADS": "1"}
    folder = STORED / metadata.version("adame-ml")
    folder.mkdir(parents=True, exist_ok=True)
    for file, store in {
        "projects.tar.xz": store_projects,
        "interface.json": store_interface,
    }.items():
        if not (folder / file).exists():
            store(folder / file)
