"""Stages that `adame run` forks, and those that must start afresh. Each test is a real run."""

import os
import resource
import shutil
import socket
import sys
from pathlib import Path

import adame_stages
import pytest
from adame_stages import server

import adame
from tests.projects import adame_process, record, set_params
from tests.stages.running.test_children import started, survivors

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="stages are forked only on Linux")

# A fork still has the server as its main module.
WITNESS = """
import os, sys
from adame.methods.baselines.single import erm

log = open("witness.log", "a")  # It is never closed.

def method(context):
    forked = sys.modules["__main__"].__spec__.name == "adame_stages.server"
    print(forked, os.environ.get("COLOUR"), "torch" in sys.modules, file=log)
    return erm(context)
"""

STUCK = """
import subprocess

def method(context):
    subprocess.run(["sh", "-c", "echo ready; sleep 600"], start_new_session=True)
"""

EDIT = """
from pathlib import Path
import adame_stages
from adame.methods.baselines.single import erm

def method(context):
    file = Path(adame_stages.__file__).with_name("running") / "stage.py"
    file.write_text(file.read_text() + "open('edited.log', 'a').close()\\n")
    return erm(context)
"""


def test_a_forked_stage_is_a_dvc_stage_with_its_own_run(sh):
    (sh / "witness.py").write_text(WITNESS)
    set_params(sh.folder, 'methods=["witness:method"]')
    adame_process(sh.folder, "run").ok()
    assert (sh / "witness.log").read_text().startswith("True None False\n")
    assert record(sh.folder, "boost").run.tags["dvc.stage"] == "boost@0"
    sh("adame verify").ok()


def test_a_command_with_its_own_environment_starts_afresh(sh):
    pipeline = (sh / "dvc.yaml").read_text()
    (sh / "dvc.yaml").write_text(
        pipeline.replace("sh stage.sh boost", "COLOUR=red sh stage.sh boost")
    )
    (sh / "witness.py").write_text(WITNESS)
    adame_process(sh.folder, "run", "--set", 'methods=["witness:method"]').ok()
    assert (sh / "witness.log").read_text().startswith("False red")


def test_a_command_with_its_own_umask_or_limits_is_not_like_the_server():
    usual, limits = server._setting({}), resource.getrlimit(resource.RLIMIT_NOFILE)
    mask = os.umask(usual["umask"] ^ 0o007)
    private = server._setting({})
    os.umask(mask)
    resource.setrlimit(resource.RLIMIT_NOFILE, (limits[0] - 1, limits[1]))
    limited = server._setting({})
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert usual == server._setting({}) and usual not in (private, limited)


def test_a_command_sends_nothing_to_the_server_of_another_user(monkeypatch):
    name, other_user = f"adame-test-{os.urandom(8).hex()}", os.geteuid() + 1
    monkeypatch.setenv(server.ADDRESS_VARIABLE, name)
    monkeypatch.setattr(os, "geteuid", lambda: other_user)
    monkeypatch.setattr(socket, "send_fds", lambda *_: pytest.fail("The streams were sent."))
    with socket.create_server(f"\0{name}", family=socket.AF_UNIX) as listener:
        assert server.hand_over() is None
        with listener.accept()[0] as link:
            assert link.recv(1) == b""


@pytest.mark.slow
def test_the_stages_after_an_edit_of_our_code_run_the_edited_code(sh, tmp_path):
    for package in (adame, adame_stages):
        shutil.copytree(Path(package.__file__).parent, tmp_path / "code" / package.__name__)
    (sh / "edit.py").write_text(EDIT)
    set_params(sh.folder, 'methods=["edit:method"]')
    adame_process(sh.folder, "run", env={"PYTHONPATH": str(tmp_path / "code")}).ok()
    assert (sh / "edited.log").exists()


def test_a_fork_ends_with_the_command_that_stands_for_it(sh):
    (sh / "stuck.py").write_text(STUCK)
    set_params(sh.folder, 'methods=["stuck:method"]')
    command = [sys.executable, "-P", "-m", "adame_stages", "run"]
    with started(command, 1, cwd=sh.folder) as (run, family):
        [stage] = [
            member for member in family if member.cmdline()[3:5] == ["adame_stages", "boost"]
        ]
        stage.kill()
        assert run.wait() == 1
        assert not survivors(family)
