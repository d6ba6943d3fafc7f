"""A release's names, commands, flags and params keys are still accepted."""

import json
import shlex

import pytest

from tests.release import program

METHODS = (
    "[erm, erm-ensemble, group-dro, dfr, expert-*, adaboost-all, adaboost-*, multiboost, adanet, "
    "q-ensemble, dmsa, adame-figure2, adame-student, adame]"
)


@pytest.fixture
def interface(release):
    return json.loads((release / "interface.json").read_text())


@pytest.mark.parametrize("part", program.PARTS)
def test_the_program_runs(part):
    part()


def test_the_program_runs_on_stored_models(projects):
    program.use_the_models(projects)


def test_every_command_takes_its_flags(interface, terminal):
    """An unknown flag, or one that takes another number of values, fails before `--help` acts."""
    for command, flags in interface["commands"].items():
        words = [word for flag, values in flags.items() for word in (flag, *["1"] * values)]
        assert command in terminal(shlex.join(["adame", command, *words, "--help"])).ok().out
    assert terminal("adame verify --no-such-flag --help").code == 2
    assert terminal("adame -h && adame --version").ok().out.splitlines()[-1].startswith("adame-ml ")


def test_every_params_key_and_method_is_accepted(interface, terminal, tmp_path):
    # The only key with no default names a PyTorch module.
    params = {key: default or "torch.nn:Linear" for key, default in interface["params"].items()}
    params["methods"] = METHODS
    settings = [f"--set={key}={value}" for key, value in params.items()]
    line = shlex.join(["adame", "init", str(tmp_path / "project"), *settings])
    assert terminal(f"{line} --set finetune.families.cnn.train.no_such_key=1").code == 2
    terminal(line).ok()
