"""Proves that this machine's GPU trains as it should, within 8 minutes, and writes JSON.

    python benchmarks/gpu_check.py [--out gpu_check.json] [--only PART ...] [--device cpu]

It needs torch, timm and the library, and no network. The cases that need transformers are skipped
without it. The exit status is 1 if a check fails. gpu/parts.py describes the parts.

`--device cpu` runs them shrunk, with `placement`, on a fake GPU, in place of `compiled`.
"""

import argparse
import json
import multiprocessing
import os
import signal
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

BEGAN = time.monotonic()
sys.path.insert(0, str(Path(__file__).parents[1]))

from adame.provenance.storage import write_json  # noqa: E402
from benchmarks.gpu import parts  # noqa: E402

_BOTH = {"machine": 70, "learners": 90, "resuming": 30, "nfnet": 70, "throughput": 80}
SECONDS = {"cuda": {**_BOTH, "compiled": 130}, "cpu": dict.fromkeys([*_BOTH, "placement"], 200)}
"""What each part may take, besides what earlier ones have left over."""

Part = Callable[[str], parts.Checks]


def run(chosen: Sequence[tuple[Part, float]], device: str, out: Path, began: float) -> bool:
    """Whether all passed. `out` is rewritten after each check."""
    found: dict[str, dict[str, Any]] = {}
    failed, deadline = [], began
    for part, seconds in chosen:
        deadline += seconds
        for name, figures in _isolated(part, device, deadline):
            found.setdefault(part.__name__, {})[name] = figures
            if not figures.get("ok", True):
                failed.append(f"{part.__name__}: {name}")
            verdict = "skipped" if "skipped" in figures else figures.get("ok", True) and "ok"
            print(f"{verdict or 'FAILED':<8}{part.__name__}: {name}", file=sys.stderr, flush=True)
            so_far = {"device": device, "seconds": time.monotonic() - began, "failed": failed}
            write_json(out, {**so_far, "parts": found})
    return not failed


def _isolated(part: Part, device: str, deadline: float) -> Iterator[tuple[str, parts.Figures]]:
    """In a process of its own, since a CUDA error spoils its process and a kernel can hang."""
    processes: Any = multiprocessing.get_context("fork" if device == "cpu" else "spawn")
    hear, tell = processes.Pipe(duplex=False)
    process = processes.Process(target=_check, args=(part, device, tell))
    process.start()
    tell.close()
    try:
        while hear.poll(max(0, deadline - time.monotonic())):
            if (said := hear.recv()) is None:
                return
            yield said
        yield "the rest", {"ok": False, "error": "Its time ran out."}
    except EOFError:
        yield "the rest", {"ok": False, "error": "Its process died."}
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)  # with its DataLoader's workers
        process.kill()
        process.join()


def _check(part: Part, device: str, tell: Connection) -> None:
    os.setsid()
    multiprocessing.set_start_method("fork", force=True)  # a DataLoader's usual way
    os.environ["HF_HUB_OFFLINE"] = "1"
    for setting in ("ADAME_CLUSTER", "ADAME_COMPILE"):
        os.environ.pop(setting, None)
    for name, check in part(device).items():
        began = time.monotonic()
        try:
            figures = check()
        except Exception as error:
            figures = {"ok": False, "error": str(error), "traceback": traceback.format_exc()}
        figures["seconds"] = round(time.monotonic() - began, 2)
        tell.send((name, json.loads(json.dumps(figures, default=lambda number: number.item()))))
    tell.send(None)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--device", choices=SECONDS, default="cuda")
    parser.add_argument("--out", type=Path, default=Path("gpu_check.json"))
    parser.add_argument("--only", nargs="+", choices=SECONDS["cuda"] | SECONDS["cpu"])
    options = parser.parse_args()
    seconds = SECONDS[options.device]
    if options.only:  # they share all the time
        seconds = dict.fromkeys(options.only, sum(seconds.values()) // len(options.only))
    chosen = [(getattr(parts, name), limit) for name, limit in seconds.items()]
    passed = run(chosen, options.device, options.out, BEGAN)
    print(options.out.read_text(), end="")
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
