"""What a stage ran with: the source, the params file, git, packages and hardware."""

import getpass
import os
import platform
import subprocess
from contextlib import suppress
from importlib import metadata
from pathlib import Path

import psutil

from adame.experiment.project.paths import Project
from adame.experiment.project.records import PROVENANCE
from adame.jobs.origin import gpu_in_use
from adame.provenance.source import source_contents, source_hash
from adame.provenance.storage import write_zip

_PACKAGES = (
    "adame-ml",
    "dvc",
    "mlflow",
    "numpy",
    "pandas",
    "pillow",
    "scikit-learn",
    "scipy",
    "timm",
    "torch",
    "torchvision",
    "transformers",
    "wilds",
)


def save_provenance(params_text: str, outside: dict[str, bytes], folder: Path) -> list[str]:
    """Keep the params file and the source, committed or not. Equal sources give equal bytes."""
    write_zip(folder / PROVENANCE / "source.zip", source_contents() | outside)
    (folder / PROVENANCE / "params.yaml").write_bytes(params_text.encode())
    return [f"{PROVENANCE}/params.yaml", f"{PROVENANCE}/source.zip"]


def environment_tags(project: Project) -> dict[str, str]:
    tags = {
        "adame.source_hash": source_hash(),
        "version.python": platform.python_version(),
        **_git_tags(project),
        **hardware_tags(),
    }
    for package in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            tags[f"version.{package}"] = metadata.version(package)
    with suppress(KeyError, OSError):  # a container's user may have no name
        tags["mlflow.user"] = getpass.getuser()
    return tags


def hardware_tags() -> dict[str, str]:
    """All that can change the last digits of a result. A GPU is named once it has been used."""
    about = {}
    with suppress(OSError):
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        about = {key.strip(): value.strip() for key, _, value in (x.partition(":") for x in lines)}
    flags = about.get("flags", "").split()
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return {
        "hardware.system": f"{platform.system()} {platform.machine()}",
        "hardware.cpu": about.get("model name") or platform.processor() or "unknown",
        "hardware.instructions": " ".join(
            flag for flag in ("avx2", "avx512f", "avx512_bf16", "amx_bf16") if flag in flags
        ),
        "hardware.cores": str(cores),
        "hardware.threads": os.environ.get("OMP_NUM_THREADS") or "default",
        "hardware.memory": f"{psutil.virtual_memory().total / 2**30:.0f} GiB",
        "hardware.gpu": gpu_in_use() or "none",
    }


def _git_tags(project: Project) -> dict[str, str]:
    commit = _output(["git", "rev-parse", "HEAD"], project.root)
    if not commit:
        return {}
    products = (":!dvc.lock", ":!results")  # the pipeline itself changes these
    changes = ["git", "--no-optional-locks", "status", "--porcelain", "--", ".", *products]
    dirty = bool(_output(changes, project.root))
    return {"mlflow.source.git.commit": commit, "adame.git.dirty": str(dirty).lower()}


def _output(command: list[str], folder: Path) -> str:
    """What the command prints, or nothing if it is missing or fails."""
    try:
        done = subprocess.run(command, cwd=folder, capture_output=True, check=True, timeout=30)
    except (OSError, subprocess.SubprocessError):
        return ""
    return done.stdout.decode(errors="replace").strip()
