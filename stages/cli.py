"""The `adame` command. Every command imports what is heavy only when it runs."""

import errno
import gc
import json
import os
import shlex
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer

from adame.errors import AdameError, InputError, TableError

from .running.terminal import STATUS_FILE, note

COMMANDS = {
    "Projects": ("projects", "init recipes inspect plan run ui"),
    "Stages": ("", "download split finetune train_q distill boost evaluate report"),
    "Checks": ("checks", "trace verify compare fingerprint sync"),
    "Models": ("models", "export predict mixture"),
}
"""By panel of the help: a folder, and the files in it. Each has a function of its own name."""

# By default an idle thread of OpenMP or OpenBLAS spins for milliseconds, on a core that another
# run may be waiting for. These are read when the libraries load, and change no result.
_SHORT_SPINS = {"GOMP_SPINCOUNT": "1000", "KMP_BLOCKTIME": "0", "OPENBLAS_THREAD_TIMEOUT": "16"}


def main() -> None:
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.update({**_SHORT_SPINS, **os.environ})
    code = invoke(sys.argv[1:])
    if code and (status := os.environ.get(STATUS_FILE)):
        Path(status).write_text(str(code))
    gc.freeze()  # collecting MLflow's and torch's objects on the way out takes a second
    sys.exit(code)


def invoke(arguments: Sequence[str]) -> int:
    """Run a command, and return its exit code."""
    try:
        _app(arguments[0] if arguments else "")(list(arguments), prog_name="adame")
    except SystemExit as stop:
        return stop.code if isinstance(stop.code, int) else int(stop.code is not None)
    except TableError as error:
        _fail(f"{error}{_accepting(error, arguments)}")
        return 2
    except AdameError as error:
        _fail(str(error))
        return 2 if isinstance(error, InputError) else 1
    except MemoryError:
        _fail("Memory ran out. Lower the batch or image size, or set data.max_per_domain.")
        return 1
    except OSError as error:
        _fail(_explain(error))
        return 1
    return 0


def _app(wanted: str) -> typer.Typer:
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_options)
    panels = {name: panel for panel, (_, names) in COMMANDS.items() for name in names.split()}
    chosen = [name for name in panels if name.replace("_", "-") == wanted] or panels
    for name in chosen:
        module = ".".join(filter(None, (__package__, COMMANDS[panels[name]][0], name)))
        command: Callable[..., None] = getattr(import_module(module), name)
        app.command(rich_help_panel=panels[name])(command)
    return app


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"adame-ml {version('adame-ml')}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Gated ensembles that minimise the loss of the worst data source, with every result traced.

    Start with: adame init my-project && cd my-project && adame run
    """


def _accepting(error: TableError, arguments: Sequence[str]) -> str:
    """The command that gets past all problems of a training table that a setting can."""
    fixes = [fix for _, fix in error.problems]
    settings = {f"data.{key}": one for fix in fixes for key, one in fix.items() if key != "types"}
    settings |= {f"data.types.{n}": one for fix in fixes for n, one in fix.get("types", {}).items()}
    if not settings or arguments[0] in ("predict", "mixture"):
        return ""
    command = arguments if arguments[0] in ("inspect", "init") else ["run"]
    for key, value in settings.items():
        plain = value.replace("-", "").isalpha() and value.lower() != "null"
        command = [*command, "--set", f"{key}={value if plain else json.dumps(value)}"]
    start = "This command" if all(fixes) else "Once the rest is corrected, this command"
    return f"\n{start} accepts the file:\n{shlex.join(['adame', *command])}"


def _explain(error: OSError) -> str:
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return "The disk is full. Free some space and run again: finished work is kept."
    if error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}. Check the path and its permissions."
    return str(error)


def _fail(message: str) -> None:
    from adame.experiment.tracking.redaction import redact

    for line in f"Error: {redact(message)}".split("\n"):
        note(line, "red")
