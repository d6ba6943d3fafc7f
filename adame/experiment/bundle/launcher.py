"""Checks this bundle in a new environment: python verify.py [ROW] [--retrain]"""

import os
import subprocess
import sys
import venv
from pathlib import Path

LIBRARIES = ("jinja2", "matplotlib", "psutil", "pydantic", "ruamel.yaml", "scikit-learn")
"""With those that the wheel asks for, they bring all that the check needs, but for training."""


def main(root: Path, arguments: list[str]) -> int:
    python = root / ".venv" / ("Scripts" if os.name == "nt" else "bin") / "python"
    print("Installing the packages of requirements.txt into .venv", file=sys.stderr)
    venv.create(root / ".venv", with_pip=True)
    pins = "--requirement" if "--retrain" in arguments else "--constraint"
    wanted = [pins, "requirements.txt", *map(str, root.glob("wheels/*.whl")), *LIBRARIES]
    if subprocess.call([python, "-Im", "pip", "install", "-q", "--no-compile", *wanted], cwd=root):
        print("Use the Python that the first line of requirements.txt names.", file=sys.stderr)
        return 1
    return subprocess.call([python, "-Im", "adame_stages", "verify", *arguments], cwd=root)


if __name__ == "__main__":
    sys.exit(main(Path(__file__).resolve().parent, sys.argv[1:]))
