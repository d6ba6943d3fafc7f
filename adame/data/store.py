"""Examples and partitions on disk. Equal contents give equal bytes, wherever the project lies.

Inputs and labels are separate files, so that code which trains or predicts opens no test label.
"""

import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from adame.data.examples import Examples, Note
from adame.data.images.sequences import PACKED_BYTES, PACKED_OFFSETS, LinkedImages, PackedImages
from adame.data.inputs import Features, Images, Inputs, Texts
from adame.data.schema import Schema
from adame.data.sources.locations import locate
from adame.data.splits.partition import Partition
from adame.errors import InputError
from adame.provenance.storage import atomic, read_json, write_json

_EXAMPLES_NAMES = ("class_names", "domain_names", "shifted_splits", "minor_domains")
_PARTITION_TUPLES = ("class_names", "domain_names", "clusters", "copied_splits")
_PARTITION_FACTS = ("scheme", "seeds", "most_fit_rows", *_PARTITION_TUPLES)
_PARTITION_ARRAYS = ("splits", "labels", "domains", "folds", "groups", "weights", "too_late")


def save_examples(examples: Examples, folder: Path) -> None:
    _save_inputs(examples.inputs, folder)
    split_names, splits = np.unique(examples.splits, return_inverse=True)
    columns = {
        "label": pa.array(examples.labels, examples.task.label_type),
        "domain": pa.array(examples.domains, "int64"),
        "group": pa.array(examples.groups, "int64"),
        "split": pa.array(splits, "int64"),
    }
    if examples.weights is not None:
        columns["weight"] = pa.array(examples.weights, "float64")
    if examples.times is not None:
        columns["date" if examples.times_are_dates else "time"] = pa.array(examples.times)
    _write_table(folder / "examples.parquet", columns)
    about = {
        "digest": examples.digest,
        "rows": len(examples),
        "split_names": split_names.tolist(),
        "skipped": [asdict(skipped) for skipped in examples.skipped],
        "text_labels": examples.text_labels,
        **{name: getattr(examples, name) for name in (*_EXAMPLES_NAMES, "official_splits")},
    }
    write_json(folder / "examples.json", about)


@dataclass(frozen=True)
class Withheld:
    """Stands for the inputs in a bundle, which holds only the hash of them all."""

    digest: str


def load_examples(folder: Path, root: Path, withheld: bool = False) -> Examples:
    """`root` is the project's folder, from which a relative `data.path` starts."""
    about = read_json(folder / "examples.json")
    if withheld:
        inputs = cast(Inputs, Withheld(read_json(folder / "inputs.json")["digest"]))
    else:
        inputs = load_inputs(folder, root)
    with _reading(folder / "examples.parquet") as path:
        table = _read_table(path)
        names: dict[str, Any] = {name: tuple(about[name]) for name in _EXAMPLES_NAMES}
        time = next((name for name in ("date", "time") if name in table.schema.names), None)
        return Examples(
            inputs=inputs,
            labels=_array(table["label"], "int64" if about["class_names"] else "float64"),
            domains=_array(table["domain"], "int64"),
            groups=_array(table["group"], "int64"),
            splits=np.array(about["split_names"], dtype=str)[_array(table["split"], "int64")],
            skipped=tuple(Note(**skipped) for skipped in about["skipped"]),
            official_splits=about["official_splits"],
            text_labels=about["text_labels"],
            weights=_array(table["weight"], "float64") if "weight" in table.schema.names else None,
            times=_array(table[time], "float64") if time else None,
            times_are_dates=time == "date",
            **names,
        )


def load_inputs(folder: Path, root: Path) -> Inputs:
    """The inputs of the examples in `folder`. No file that holds a label is opened."""
    about = read_json(folder / "inputs.json")
    schema = Schema.from_json(about["schema"]) if "schema" in about else None
    return replace(_load_rows(folder, root, about), schema=schema)


def _load_rows(folder: Path, root: Path, about: dict[str, Any]) -> Inputs:
    with _reading(folder / "inputs.parquet") as path:
        table = _read_table(path)
        digests = _array(table["digest"], "S32")
        if about["kind"] == Texts.kind:
            return Texts(digests, table["text"].to_pylist())
        if about["kind"] == Features.kind:
            frame = table.drop_columns("digest").rename_columns(about["columns"]).to_pandas()
            parts: dict[str, Any] = {
                name: load_inputs(folder / f"part-{number}", root)
                for number, name in enumerate(about.get("parts", ()))
            }
            return Features(digests, frame.where(frame.notna(), np.nan), parts)
        if "path" in about:
            base = locate(about["path"], root)
            return Images(digests, LinkedImages(about["path"], base, table["file"].to_pylist()))
    images = PackedImages(folder.absolute())
    with _reading(folder / PACKED_OFFSETS):
        end = images.offsets[len(digests)]
    with _reading(folder / PACKED_BYTES) as path:
        if path.stat().st_size != end:
            raise ValueError("it has the wrong size")
    return Images(digests, images)


def save_partition(partition: Partition, folder: Path) -> None:
    arrays = {name: getattr(partition, name) for name in _PARTITION_ARRAYS}
    arrays = {name: array for name, array in arrays.items() if array is not None}
    arrays["splits"] = np.array(partition.splits.tolist())  # the narrowest type that holds them
    with atomic(folder / "partition.npz") as scratch:
        np.savez_compressed(scratch, **arrays)
    about = {name: getattr(partition, name) for name in _PARTITION_FACTS}
    write_json(folder / "partition.json", about)


def load_partition(folder: Path) -> Partition:
    about = read_json(folder / "partition.json")
    with _reading(folder / "partition.npz") as path, path.open("rb") as file:
        about |= {name: tuple(about[name]) for name in _PARTITION_TUPLES}
        return Partition(**about, **np.load(file))


def _save_inputs(inputs: Inputs, folder: Path) -> None:
    about: dict[str, Any] = {"kind": inputs.kind, "digest": inputs.digest}
    if inputs.schema:
        about["schema"] = inputs.schema.as_json()
    digests = pa.py_buffer(inputs.digests.astype("S32").tobytes())
    columns = {"digest": pa.Array.from_buffers(pa.binary(32), len(inputs), [None, digests])}
    if isinstance(inputs, Texts):
        columns["text"] = pa.array(list(inputs.items), pa.large_string())
    elif isinstance(inputs, Features):
        about["columns"], about["parts"] = list(inputs.frame.columns), list(inputs.parts)
        for number, part in enumerate(inputs.parts.values()):
            _save_inputs(part, folder / f"part-{number}")
        for name, cells in inputs.frame.items():
            kind = pa.float64() if cells.dtype == np.float64 else pa.large_string()
            columns[f"feature:{name}"] = pa.array(cells, kind, from_pandas=True)
    elif isinstance(inputs.items, LinkedImages):
        about["path"] = inputs.items.given
        columns["file"] = pa.array(list(inputs.items.names), pa.large_string())
    else:
        _pack(inputs.items, folder)
    _write_table(folder / "inputs.parquet", columns)
    write_json(folder / "inputs.json", about)


def _pack(items: Sequence[bytes | Path], folder: Path) -> None:
    offsets = np.zeros(len(items) + 1, dtype=np.int64)
    with atomic(folder / PACKED_BYTES) as scratch, scratch.open("wb") as file:
        for row, item in enumerate(items):
            content = item if isinstance(item, bytes) else item.read_bytes()
            offsets[row + 1] = offsets[row] + file.write(content)
    with atomic(folder / PACKED_OFFSETS) as scratch:
        np.save(scratch, offsets)


def _write_table(path: Path, columns: dict[str, pa.Array]) -> None:
    with atomic(path) as scratch, scratch.open("wb") as file:
        pq.write_table(pa.table(columns), file, compression="zstd", write_page_checksum=True)


def _read_table(path: Path) -> pa.Table:
    # `pq.read_table` would import pandas, which takes longer than the reading.
    with path.open("rb") as file:
        return pq.ParquetFile(file, page_checksum_verification=True).read(use_threads=False)


def _array(column: pa.ChunkedArray, dtype: str) -> NDArray[Any]:
    """A column of fixed width with no nulls. Arrow's own `to_numpy` imports pandas."""
    whole = column.combine_chunks()
    return np.frombuffer(whole.buffers()[1], dtype)[whole.offset :][: len(whole)].copy()


@contextmanager
def _reading(path: Path) -> Iterator[Path]:
    try:
        yield path
    except FileNotFoundError:
        raise InputError(f"{path} is missing. Restore it, or make it again.") from None
    except (OSError, ValueError, LookupError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is damaged ({error}). Restore it, or make it again.") from error
