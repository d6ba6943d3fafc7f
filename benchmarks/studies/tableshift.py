"""TableShift's readmission task, with its column `part` as the splits."""

import pandas as pd

from adame.data.sources.locations import locate
from adame.data.sources.registry import Request


def load(request: Request, least_share: float = 0.03) -> pd.DataFrame:
    """The shifted rows are one domain, which the study leaves out, so they become `unseen`.

    Small sources count as one, or a handful of `val` rows would choose among the trials.
    """
    rows = pd.read_parquet(locate(request.params.path, request.root))
    part = rows.pop("part")
    shares = rows["domain"][part == "train"].value_counts(normalize=True)
    is_kept = (part == "shifted") | (rows["domain"].map(shares) >= least_share)
    domains = rows["domain"].where(is_kept, "other")
    return rows.assign(domain=domains, split=part.replace("shifted", "test"))


def every_source(request: Request) -> pd.DataFrame:
    """As TableShift trains: each source is a domain, however small."""
    return load(request, least_share=0)
