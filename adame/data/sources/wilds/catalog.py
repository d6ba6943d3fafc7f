"""What this package needs to know about each WILDS data set, and where a copy of one lies."""

from dataclasses import dataclass
from pathlib import Path

from adame.data.names import unknown_name
from adame.data.sources.locations import data_home, locate, locate_existing
from adame.data.sources.registry import DataParams
from adame.errors import InputError

RECEIPT = ".adame-download.json"
"""Left in a data set's folder by our download. It holds the hash of the files as they arrived."""


@dataclass(frozen=True)
class Benchmark:
    name: str
    version: str
    domain: str
    """The field of wilds' metadata that is the domain."""
    shifted_splits: tuple[str, ...] = ("val", "test")
    minor_domains: tuple[str, ...] = ()
    domain_names: tuple[str, ...] = ()
    """Like `class_names`, by wilds' index; given only where wilds has no names of its own."""
    class_names: tuple[str, ...] = ()
    images: str | None = ""
    """The folder from which wilds' list of file names starts. None for texts."""
    seeds: int = 3
    """The fewest replicates that the leaderboard takes."""

    @property
    def folder(self) -> str:
        return f"{self.name}_v{self.version}"

    @property
    def release_file(self) -> str:
        return f"RELEASE_v{self.version}.txt"


BENCHMARKS = {
    benchmark.name: benchmark
    for benchmark in (
        Benchmark("fmow", "1.1", "region", minor_domains=("Other",), images="images/"),
        Benchmark("camelyon17", "1.0", "hospital", class_names=("normal", "tumor"), seeds=10),
        Benchmark("iwildcam", "2.0", "location", images="train/"),
        # Its `val` and `test` pair birds with backgrounds in other proportions than `train`.
        Benchmark("waterbirds", "1.0", "background"),
        Benchmark(
            "celebA",
            "1.0",
            "male",
            shifted_splits=(),
            domain_names=("not male", "male"),
            images="img_align_celeba/",
        ),
        Benchmark("amazon", "2.1", "user", images=None),
    )
}


def find_benchmark(name: str | None) -> Benchmark:
    if name is None:
        raise InputError(f"data.dataset is not set. Choose one of: {', '.join(BENCHMARKS)}.")
    if name not in BENCHMARKS:
        raise unknown_name("data.dataset", name, list(BENCHMARKS))
    return BENCHMARKS[name]


def find_folder(params: DataParams, root: Path) -> Path:
    """The data set's own folder. If it does not exist, the data set is to be downloaded there."""
    benchmark = find_benchmark(params.dataset)
    if params.path is None:
        return data_home() / benchmark.folder
    parent = (locate if params.mirror else locate_existing)(params.path, root)
    folder = parent / benchmark.folder
    if (parent / benchmark.release_file).exists():
        raise InputError(
            f"data.path: {parent} is the data set's own folder. Name the folder above it, "
            f"which holds {benchmark.folder}/."
        )
    # A slip in the path must not start a download of many gigabytes.
    if parent.is_file() or not (folder.is_dir() or params.mirror):
        raise InputError(
            f"data.path: {parent} holds no {benchmark.folder}/. Name the folder that does, or set "
            "data.mirror to an archive or its address, which is then unpacked in that folder, or "
            "unset data.path to download from WILDS."
        )
    return folder
