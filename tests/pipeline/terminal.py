"""A user's shell, in which `adame` and `dvc` are real processes that start quickly."""

import json
import os
import shlex
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from tests.projects import SMALL, shell, write_table

WARM = Path(__file__).with_name("warm.py")


@dataclass(frozen=True)
class Terminal:
    folder: Path
    env: dict

    def __call__(self, line, **env):
        return shell(self.folder, "sh", "-c", line, env={**self.env, **env})

    def __truediv__(self, name):
        return self.folder / name

    def cd(self, folder, **env):
        return replace(self, folder=Path(folder), env={**self.env, **env})

    def json(self, line):
        return json.loads(self(f"{line} --json").ok().out)

    def init(self, folder, *settings):
        """A terminal in a new tiny project, which is committed, and whose data lies in it."""
        data = write_table(folder / "data.csv")
        options = [word for setting in (*SMALL, *settings) for word in ("--set", setting)]
        inside = self.cd(folder)
        inside(shlex.join(["adame", "init", ".", "--data", str(data), *options])).ok()
        return inside

    def commit(self):
        self("git add --all && git commit --quiet --allow-empty --message Work").ok()

    def broken(self, link, *words, line="adame verify"):
        """Check that `verify` fails at this link. Returns the command that it says fixes it."""
        ran = self(line)
        *_, problem, fix = ran.out.splitlines() or ["", ran.err]
        assert (ran.code, problem.split()[:2]) == (1, ["BROKEN", link]), ran.out + ran.err
        assert all(word in problem for word in words), problem
        return fix.removeprefix("To fix it: ")


@contextmanager
def open_terminal(folder, *libraries):
    """Its processes start with these `libraries` imported too."""
    address, python = folder / "socket", folder / "python"
    scripts = {
        "python": shlex.join([sys.executable, "-I", "-S", str(WARM), str(address)]),
        "adame": shlex.join([str(python), "-m", "adame_stages"]),
        "dvc": shlex.join([str(python), "-m", "dvc"]),
    }
    for name, command in scripts.items():
        (folder / name).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        (folder / name).chmod(0o755)
    env = {
        "PATH": f"{folder}{os.pathsep}{os.environ['PATH']}",
        "ADAME_PYTHON": str(python),
        "WARM_PYTHONPATH": os.environ.get("PYTHONPATH", ""),
        "DVC_SITE_CACHE_DIR": str(folder / "dvc-site"),
        "DVC_NO_ANALYTICS": "1",
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "AWS_EC2_METADATA_DISABLED": "true",
        **{f"GIT_{who}_NAME": "Ann" for who in ("AUTHOR", "COMMITTER")},
        **{f"GIT_{who}_EMAIL": "ann@localhost" for who in ("AUTHOR", "COMMITTER")},
    }
    command = [sys.executable, "-P", str(WARM), "serve", str(address), *libraries]
    with subprocess.Popen(command, env={**os.environ, **env}, stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout.readline() == b"ready\n"
            yield Terminal(folder, env)
        finally:
            server.kill()
