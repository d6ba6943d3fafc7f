from importlib import metadata

from packaging.requirements import Requirement

from adame.experiment.project.environment import merged, requirements


def pinned(text):
    found = [Requirement(line) for line in text.splitlines() if not line.startswith("#")]
    return {requirement.name: requirement for requirement in found}


def test_a_project_pins_all_that_it_needs_and_no_more(finished):
    pins = pinned((finished / "results" / "requirements.txt").read_text())
    assert {"numpy", "lightgbm", "torch", "dvc", "sqlalchemy"} <= pins.keys()
    assert pins.keys().isdisjoint({"adame-ml", "pytest", "mypy"})
    for name, pin in pins.items():
        assert str(pin.specifier) == f"=={metadata.version(name).partition('+')[0]}" and not pin.url
    assert pins["numpy"].marker is None
    assert all(pin.marker for name, pin in pins.items() if name.startswith("nvidia-"))


def test_a_plugins_library_is_pinned_with_what_it_needs():
    assert {"pytest", "pluggy"} <= pinned(requirements(["pytest"])).keys()


def test_the_last_version_prevails():
    assert merged(["# Now\na==2\nb==1\n", "# Then\na==1\n"]) == "# Then\na==1\nb==1\n"
