"""`adame fingerprint`: the first stage of every `dvc repro`."""

from adame.experiment.params.sections import located, read_params
from adame.experiment.project.freshness import prune_replicates, write_fingerprints
from adame.experiment.project.ignoring import ignore_data
from adame.experiment.project.layout import Project

from ..running.terminal import warn


def fingerprint() -> None:
    """Check params.yaml, and hash the code, params and data that each stage depends on."""
    project = Project.here()
    params = read_params(project.params_file)
    ignore_data(project.home, located(params.data, project.home), warn)
    write_fingerprints(project, params)
    prune_replicates(project, params)
