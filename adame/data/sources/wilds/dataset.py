"""A WILDS data set as wilds itself reads it, with names for what wilds only numbers."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from adame.core.arrays import Ints
from adame.data.sources.wilds import shims
from adame.data.sources.wilds.catalog import Benchmark
from adame.errors import InputError


@dataclass(frozen=True, eq=False)
class WildsData:
    """Every array and list has one entry for each of wilds' rows, in wilds' order."""

    benchmark: Benchmark
    official: Any
    """wilds' own object."""

    def field(self, name: str) -> Ints:
        column: Ints = self.official.metadata_array[:, self.official.metadata_fields.index(name)]
        return np.asarray(column)

    @cached_property
    def items(self) -> list[str]:
        """Texts, or the paths of images from the folder that `data.path` names."""
        raw = shims.raw_inputs(self.official)
        if self.benchmark.images is None:
            return raw
        return [f"{self.benchmark.folder}/{self.benchmark.images}{name}" for name in raw]

    @cached_property
    def groups(self) -> Ints:
        try:
            return shims.groups(self.official)
        except (ValueError, LookupError) as error:
            raise InputError(
                f"A file in {self.official.data_dir} does not say which site or person each image "
                f"shows ({str(error)[:100]}). Restore it from its publisher."
            ) from error

    @cached_property
    def splits(self) -> NDArray[np.str_]:
        """Empty for a row that is in no split."""
        numbers, by_name = np.asarray(self.official.split_array), self.official.split_dict
        return np.select([numbers == number for number in by_name.values()], list(by_name), "")

    @cached_property
    def class_names(self) -> tuple[str, ...]:
        names = self.benchmark.class_names or shims.class_names(self.official)
        return tuple(names or map(str, range(self.official.n_classes)))

    @cached_property
    def domain_names(self) -> tuple[str, ...]:
        key = self.benchmark.domain
        known = self.benchmark.domain_names or (self.official.metadata_map or {}).get(key)
        if known is None:
            return tuple(f"{key}-{number}" for number in range(self.field(key).max() + 1))
        return tuple(str(name).strip() for name in known)

    @cached_property
    def row_of(self) -> dict[tuple[str, str, str], int]:
        """Finds a row by its item, domain and class. Rows that share all three count alike."""
        domains = (self.domain_names[domain] for domain in self.field(self.benchmark.domain))
        classes = (self.class_names[label] for label in self.field("y"))
        return {key: row for row, key in enumerate(zip(self.items, domains, classes, strict=True))}


def read_dataset(benchmark: Benchmark, folder: Path) -> WildsData:
    """Read the metadata under `folder`. A second call is free unless it has changed."""
    if not (folder / benchmark.release_file).is_file():
        raise InputError(
            f"{folder} has no {benchmark.release_file}, so it is not a whole copy of "
            f"{benchmark.name}. Copy it again, or delete the folder to have it downloaded."
        )
    tables = [*folder.glob("*.csv"), *folder.glob("*.txt"), *folder.glob("splits/*.csv")]
    stamps = sorted((table.name, table.stat().st_ctime_ns) for table in tables if table.exists())
    return _read(benchmark, folder, tuple(stamps))


@lru_cache(maxsize=1)
def _read(benchmark: Benchmark, folder: Path, stamps: object) -> WildsData:
    try:
        return WildsData(benchmark, shims.open_dataset(benchmark, folder.parent))
    except (OSError, ValueError, LookupError, AssertionError, TypeError) as error:
        raise InputError(
            f"wilds cannot read the metadata in {folder} ({type(error).__name__}: {error}). "
            "Restore its CSV files from the archive."
        ) from error
