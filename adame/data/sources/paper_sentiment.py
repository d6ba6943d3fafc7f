"""Product reviews from the Multi-Domain Sentiment data set, which the user supplies."""

from adame.data.examples import Examples
from adame.data.sources.registry import Request, load_files
from adame.errors import InputError


def load(request: Request) -> Examples:
    if request.params.path is None:
        raise InputError(
            "The reviews are not downloaded for you, because we know of no published checksum for "
            "them. Get the unprocessed reviews of the Multi-Domain Sentiment Dataset (Blitzer, "
            "Dredze and Pereira, 2007), and write them as one CSV or Parquet table with the "
            "columns `text`, `label` (positive or negative) and `domain` (books, dvd, electronics, "
            "kitchen); `group` and `split` are optional. Then: adame run --set data.path=TABLE"
        )
    return load_files(request)
