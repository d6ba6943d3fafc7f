"""What `adame run` shows, on a terminal and off it."""

import os
import pty
import re
import signal
import subprocess
import sys
from contextlib import suppress

import pytest
from adame_stages.running.progress import seconds_left

NOISY = """
from sklearn.linear_model import LogisticRegression

class Noisy(LogisticRegression):
    def fit(self, X, y, sample_weight=None):
        print("[bold]" + "long " * 40 + "end")
        raise RuntimeError("first line\\nsecond line")
"""


def test_the_time_left_follows_the_pace_of_training():
    light = [("download", 300.0), ("split", 2.0)]
    assert seconds_left([*light, ("finetune", 5.0)], 0, ["boost", "report"]) is None
    # A quarter took 25 s after the start: 75 s more, 102 s to boost, and 2 s to report.
    assert seconds_left([*light, ("finetune", 27.0)], 0.25, ["boost", "report"]) == 179
    second_seed = [*light, ("finetune", 102.0), ("finetune", 10.0)]
    assert seconds_left(second_seed, 0, ["report"]) == 94
    assert seconds_left([("report", 60.0)], 0, []) > 0


def test_a_log_gets_a_line_for_each_stage_and_no_word_of_dvc(sh):
    ran = sh("adame run --set boost.beta2=0.05").ok()
    *lines, summary = ran.err.splitlines()
    assert [line.partition(",")[0] for line in lines] == [
        "[6/8] boost@0",
        "[7/8] evaluate@0",
        "[8/8] report",
    ]
    assert re.search(r"about \d+ s left", lines[-1]) and summary.startswith("Ran 3 of 8 stages")
    assert ran.out.count("Error on test") == 1


def test_what_a_stage_says_reaches_the_user_whole(sh):
    (sh / "noisy.py").write_text(NOISY)
    ran = sh("adame run --set 'finetune.families={a: {kind: sklearn, estimator: \"noisy:Noisy\"}}'")
    assert (ran.code != 0, ran.out) == (True, "")
    assert f"[bold]{'long ' * 40}end\n" in ran.err and "first line" in ran.err
    assert "stage.sh" not in ran.err and "\x1e" not in ran.err


@pytest.mark.slow
def test_ctrl_c_on_a_terminal_leaves_one_line_and_the_cursor(sh):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-P", "-m", "adame_stages", "run", "--set", "boost.beta2=0.05"]
    run = subprocess.Popen(
        command,
        cwd=sh.folder,
        env={**os.environ, "TERM": "xterm"},
        stderr=theirs,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    os.close(theirs)
    shown = b""
    while b"[6/8] boost@0" not in shown:
        shown += os.read(ours, 4096)
    os.killpg(run.pid, signal.SIGINT)
    with suppress(OSError):
        while chunk := os.read(ours, 4096):
            shown += chunk
    assert run.wait() == 130
    assert b"Traceback" not in shown and b"ERROR" not in shown
    assert b"\x1b[?25h" in shown and b"Stopped." in shown.splitlines()[-1]
    sh("adame run && adame verify").ok()
