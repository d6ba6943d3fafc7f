"""Whether a new project fine-tunes its trunks. It is decided once, and kept as `split.scheme`."""

from dataclasses import replace

from adame.data.examples import Examples
from adame.experiment.params.sections import Params
from adame.experiment.planning.forecast import Forecast
from adame.experiment.planning.probes import gpu
from adame.learners.neural.device import check_gpu
from adame.methods.clock import SHARES


def can_fine_tune(examples: Examples, params: Params) -> bool:
    """With a `time_limit`, if the whole fit ends within the pool's share. Else, given a GPU."""
    if params.time_limit is None:
        check_gpu("auto")  # or an old driver would settle it, and still once that is updated
        return gpu() is not None
    split = replace(params.split, scheme="mixed")
    one_fit = replace(params, split=split, methods=("adame",), replicates=params.replicates[:1])
    return Forecast(examples, one_fit).roughly() <= SHARES["pool"] * params.time_limit
