"""A Python that has already imported everything, since a stage spends most of its time on imports.

`python warm.py serve SOCKET [LIBRARY …]` imports the libraries once, and forks for each request.
`python warm.py SOCKET -m MODULE …` stands in for the interpreter: it hands over its arguments,
folder, environment and streams, and exits as the fork does. So each stage is still a real process.

KILL_AT="STAGE EVENT PATTERN" makes that stage send itself SIGKILL when it first raises the audit
event for a path that matches.
"""

import json
import os
import socket
import sys

MODULES = ("adame_stages", "adame_stages.server", "dvc")
PACKAGES = ("adame.core", "adame.data", "adame.experiment", "adame.methods", "adame_stages")
UNUSED = (
    "__main__",
    "server",
    "cluster",
    "planning",
    "wilds",
)  # some import torch, which slows each fork
LIBRARIES = (
    "adame.learners.heads.solver",
    "adame.learners.tabular.table_features",
    "alembic.command",
    "dvc.cli.parser",
    "dvc.repo.experiments",
    "dvc.repo.index",
    "dvc.repo.reproduce",
    "dvc.stage.cache",
    "dvc.data_cloud",
    "dvc_data.index.checkout",
    "matplotlib.backends.backend_agg",
    "mlflow",
    "mlflow.store.model_registry.sqlalchemy_store",
    "mlflow.store.tracking.sqlalchemy_store",
    "scmrepo.git.backend.dulwich",
)


def call(address, arguments):
    words = [word for word in arguments[:2] if word != "-P"] + arguments[2:]
    own_source = os.environ.get("PYTHONPATH", "") == os.environ.get("WARM_PYTHONPATH")
    if words[0] != "-m" or words[1] not in MODULES or not own_source:
        os.execv(sys.executable, [sys.executable, *arguments])
    request = {"argv": words[1:], "cwd": os.getcwd(), "env": dict(os.environ)}  # noqa: PTH109
    with socket.socket(socket.AF_UNIX) as link:
        link.connect(address)
        socket.send_fds(link, [b"."], [0, 1, 2])
        link.sendall(json.dumps(request).encode() + b"\n")
        code = link.recv(1)
    return code[0] if code else 137


def serve(address, *libraries):
    import gc
    import importlib
    import pkgutil
    from contextlib import suppress

    for name in (*LIBRARIES, *libraries):
        importlib.import_module(name)
    for package in map(importlib.import_module, PACKAGES):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            if not any(word in module.name for word in UNUSED):
                importlib.import_module(module.name)
    importlib.import_module("adame.provenance.source").source_contents()
    importlib.import_module("sqlalchemy.orm").configure_mappers()
    gc.freeze()
    with socket.create_server(address, family=socket.AF_UNIX) as listener:
        print("ready", flush=True)
        while True:
            link, _ = listener.accept()
            if os.fork() == 0:
                listener.close()
                os._exit, code = _reporting_exit(link), 1
                try:
                    code = _answer(link)
                finally:
                    os._exit(code)
            link.close()
            with suppress(ChildProcessError):
                while os.waitpid(-1, os.WNOHANG)[0]:
                    pass


def _reporting_exit(link):
    """The stage server leaves by `os._exit`. Its own forks must not answer for it."""
    leave, answering = os._exit, os.getpid()

    def report(code):
        try:
            if os.getpid() == answering:
                link.send(bytes([code % 256]))
        finally:
            leave(code)

    return report


def _answer(link):
    import runpy
    import traceback

    for target, stream in enumerate(socket.recv_fds(link, 1, 3)[1]):
        os.dup2(stream, target)
        os.close(stream)
    request = json.loads(link.makefile().readline())
    os.chdir(request["cwd"])
    os.environ.clear()
    os.environ.update(request["env"])
    sys.argv, sys.executable = request["argv"], os.environ["ADAME_PYTHON"]
    stage, _, moment = os.environ.get("KILL_AT", "").partition(" ")
    if sys.argv[:2] == ["adame_stages", stage]:
        os.environ.pop("ADAME_STAGE_SERVER", None)  # so that the stage runs in this process
        _die_at(*moment.split(" "))
    if sys.argv[0] == "adame_stages.server":
        sys.modules.pop(sys.argv[0], None)  # A new process would not have it, and runpy warns.
    try:
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
    except SystemExit as stop:
        return (stop.code or 0) % 256
    except BaseException:
        traceback.print_exc()
        return 1
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
    return 0


def _die_at(wanted, pattern):
    import signal
    from fnmatch import fnmatch

    def hook(event, arguments):
        if event == wanted and fnmatch(str(arguments[0]), pattern):
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(hook)


if __name__ == "__main__":
    sys.exit(serve(*sys.argv[2:]) if sys.argv[1] == "serve" else call(sys.argv[1], sys.argv[2:]))
