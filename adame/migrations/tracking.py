"""What earlier releases logged to MLflow."""

from collections.abc import Collection, Mapping, Sequence
from statistics import mean


def metrics_missing_from_report(
    logged: Collection[str], replicates: Sequence[Mapping[str, float]]
) -> dict[str, float]:
    """What to add to a `report` run, given its metrics' keys and AdaME's metrics by replicate.

    Release 0.1 logged AdaME's errors by domain on the method's runs alone.
    """
    keys = {key for metrics in replicates for key in metrics if "error" in key} - set(logged)
    return {key: mean(metrics[key] for metrics in replicates if key in metrics) for key in keys}
