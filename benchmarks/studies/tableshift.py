"""TableShift's readmission task, with its column `part` as the splits."""

import pandas as pd

from adame.data.sources.locations import locate
from adame.data.sources.registry import Request

LEAST_SHARE = 0.03


def load(request: Request) -> pd.DataFrame:
    """The shifted rows are one domain, which the study leaves out, so they become `unseen`.

    Small sources count as one, or a handful of `val` rows would choose among the trials.
    """
    rows = pd.read_parquet(locate(request.params.path, request.root))
    part = rows.pop("part")
    shares = rows["domain"][part == "train"].value_counts(normalize=True)
    is_kept = (part == "shifted") | (rows["domain"].map(shares) >= LEAST_SHARE)
    domains = rows["domain"].where(is_kept, "other")
    return rows.assign(domain=domains, split=part.replace("shifted", "test"))
