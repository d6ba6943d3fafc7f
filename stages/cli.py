"""The `adame` command. It imports only the command that it runs."""

import ast
import errno
import gc
import json
import os
import shlex
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer

from adame.errors import AdameError, InputError, TableError

from .running import uncollected
from .running.terminal import note, tell, under_adame_run

COMMANDS = {
    "Projects": ("projects", "init recipes inspect plan run ui"),
    "Stages": ("", "download split tune finetune train_q distill boost evaluate report"),
    "Stages of a study": ("", "datasets join"),
    "Checks": ("checks", "doctor trace verify compare bundle fingerprint sync"),
    "Models": ("models", "export predict assess mixture"),
}
"""By panel of the help: a folder, and the files in it. Each has a function of its own name."""

# By default an idle thread of OpenMP or OpenBLAS spins for milliseconds, on a core that another
# run may be waiting for. These are read when the libraries load, and change no result.
_SHORT_SPINS = {"GOMP_SPINCOUNT": "1000", "KMP_BLOCKTIME": "0", "OPENBLAS_THREAD_TIMEOUT": "16"}


def main() -> None:
    sys.exit(run_command())


def run_command() -> int:
    """Run this process's command, as the last thing that it does. Returns its exit code."""
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.update({**_SHORT_SPINS, **os.environ})
    if under_adame_run():
        os.dup2(2, 1)  # it drops stdout with DVC's chatter, and outside code may print there
    if code := invoke(sys.argv[1:]):
        tell(code=code)  # DVC would hide it
    if ran_outside_code():
        gc.unfreeze()  # A file that it left open is flushed only when it is collected.
    else:
        gc.freeze()  # Collecting MLflow's and torch's objects on the way out takes a second.
    return code


def ran_outside_code() -> bool:
    plugins = sys.modules.get("adame.provenance.plugins")  # `--help` does not import it
    return bool(plugins and plugins.in_use())


def invoke(arguments: Sequence[str]) -> int:
    """Run a command, and return its exit code."""
    wanted = next((word for word in arguments if word and word != "--"), "--help")
    try:
        with uncollected():
            app = app_for(wanted)
        app(list(arguments), prog_name="adame")
    except SystemExit as stop:
        return stop.code if isinstance(stop.code, int) else int(stop.code is not None)
    except KeyboardInterrupt:  # while the command is imported; Typer answers it later
        return 130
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


def app_for(wanted: str) -> typer.Typer:
    """With the command `wanted`, or all if it is empty. For any other word, only their list."""
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_options)
    places = {
        name: (panel, at) for panel, (at, names) in COMMANDS.items() for name in names.split()
    }
    chosen = [name for name in places if wanted in ("", name.replace("_", "-"))]
    for name in chosen or places:
        panel, folder = places[name]
        if chosen:
            module = import_module(".".join(filter(None, (__package__, folder, name))))
            app.command(rich_help_panel=panel)(getattr(module, name))
        else:
            about = _docstring(Path(__file__).parent / folder / f"{name}.py")
            app.command(name.replace("_", "-"), help=about, rich_help_panel=panel)(lambda: None)
    return app


def _docstring(file: Path) -> str | None:
    """For the list of commands, which would take seconds to import."""
    functions = (f for f in ast.parse(file.read_bytes()).body if isinstance(f, ast.FunctionDef))
    return ast.get_docstring(next(f for f in functions if f.name == file.stem))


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
    """Gated ensembles that minimise the loss of the worst domain, with every result traced.

    Start with: adame init my-project && cd my-project && adame run
    """


def _accepting(error: TableError, arguments: Sequence[str]) -> str:
    """The command that gets past all problems of a training table that a setting can."""
    fixes = [fix for _, fix in error.problems]
    settings = {
        f"data.{key}": value for fix in fixes for key, value in fix.items() if key != "types"
    }
    settings |= {
        f"data.types.{n}": value for fix in fixes for n, value in fix.get("types", {}).items()
    }
    if not settings or arguments[0] in ("predict", "assess", "mixture"):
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
    from adame.experiment.tracking.failures import redact

    for line in f"Error: {redact(message)}".split("\n"):
        note(line, "red")
