"""The `data` section of params.yaml, and the registry of sources that it chooses from."""

import re
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeAlias

import numpy as np

from adame.data.examples import Examples
from adame.data.inputs import Features
from adame.data.names import unknown_name
from adame.data.schema import Columns
from adame.data.selection import cap_domains, keep_named, smoke_sample
from adame.data.sources.locations import data_home, locate_existing
from adame.errors import InputError
from adame.provenance import plugins
from adame.recipes.settings import setting

Progress: TypeAlias = Callable[[str, int, int], None]
"""Called with what is being done, how much is done, and the total (0 when it is unknown)."""

SOURCES = {
    "digits": "adame.data.sources.digits:load",
    "files": "adame.data.sources.registry:load_files",
    "paper-digits": "adame.data.sources.paper:digits",
    "paper-sentiment": "adame.data.sources.paper:sentiment",
    "paper-fashion": "adame.data.sources.paper:fashion",
    "wilds": "adame.data.sources.wilds.source:load",
}
"""Each gives every row of its data set for a `Request`, and is imported only when it is used."""


@dataclass(frozen=True)
class _Source:
    source: str = setting(
        "digits", f"Where the examples come from: {', '.join(SOURCES)}, or `module:function`."
    )
    path: str | None = setting(
        None,
        "Your table, folder of tables or images, or pattern such as `sites/*.csv`, absolute or "
        "relative to the project. "
        "For WILDS, the folder that holds `fmow_v1.1/` and the like.",
    )


@dataclass(frozen=True)
class DataParams(Columns, _Source):
    whole_row: bool = setting(
        False, "Use the other columns of a table that has a `text` or `image` column."
    )
    domain_known: bool = setting(
        False,
        "Whether each input's domain will be known when you predict. It then replaces the gate.",
    )
    positive: str | None = setting(
        None,
        "The class that AUROC and average precision are about. Of two classes, the default is the "
        "one spelt yes, true or 1, and otherwise the rarer one among the training examples.",
    )
    classes: tuple[str, ...] | None = setting(None, "Keep only these classes.")
    domains: tuple[str, ...] | None = setting(None, "Keep only these domains.")
    skip_unreadable: bool = setting(False, "Leave out damaged images instead of stopping.")
    max_per_domain: int | None = setting(
        None, "Keep a random sample of this many examples per domain, in whole groups.", ge=1
    )
    dataset: str | None = setting(None, "The WILDS data set, such as `fmow`.")
    mirror: str | None = setting(
        None,
        "Where to [download](sources.md#downloads) from, instead of the publisher.",
    )
    checksum: str | None = setting(
        None, "The SHA-256 of the WILDS archive, in hex. WILDS publishes none."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.code:
            raise unknown_name(
                "data.source", self.source, [*SOURCES, *plugins.registered("sources")]
            )
        if self.mirror and re.match(r"\w+://[^/]*@", self.mirror):
            raise InputError(
                "data.mirror holds a user name or password, and params are logged. "
                "Put them in ~/.netrc instead."
            )
        if self.checksum and not re.fullmatch("[0-9a-fA-F]{64}", self.checksum):
            raise InputError("data.checksum must be 64 hex digits, as `sha256sum` prints them.")

    @property
    def code(self) -> str:
        """The `module:function` of the source."""
        return SOURCES.get(self.source) or plugins.find("sources", self.source) or ""

    @property
    def columns(self) -> Columns:
        return Columns(**{field.name: getattr(self, field.name) for field in fields(Columns)})


@dataclass(frozen=True)
class Request:
    """All that a source is given."""

    params: DataParams
    root: Path
    """The project's folder."""
    progress: Progress
    cache: Path
    """The folder in which file hashes are remembered."""


def load_source(
    params: DataParams, root: Path, smoke: bool, progress: Progress, cache: Path | None = None
) -> Examples:
    """The examples that `params` describes, downloaded if need be.

    Pass the `cache` that `fingerprint` was given, so that no WILDS image is hashed twice.
    """
    source = plugins.load(params.code) if params.source in SOURCES else _load_plugin
    examples: Examples = source(Request(params, root, progress, cache or data_home() / "hashes"))
    if params.time_column and examples.times is None:
        raise InputError(
            f"data.time is {params.time}, but this data is no table of yours, and has no such "
            "column. Give a table, or set data.time to none."
        )
    examples = keep_named(examples, params.classes, params.domains)
    if params.max_per_domain is not None:
        examples = cap_domains(examples, params.max_per_domain)
    if smoke:
        examples = smoke_sample(examples)
    present = np.unique(examples.labels)
    if examples.task.is_regression and len(present) < 2:
        raise InputError("The label has one value or none. Check data.label and data.domains.")
    if len(present) < 2:
        found = f"only the class {examples.class_names[present[0]]!r}" if len(present) else "no row"
        raise InputError(
            f"The data has {found}, and a classifier needs at least two classes. Check data.label, "
            "and that data.classes, data.domains and data.max_per_domain leave enough."
        )
    return examples


def _load_plugin(request: Request) -> Examples:
    """A plugin's source may give a data frame, which is then read as a user's table is."""
    params = request.params
    with plugins.blamed(params.source):
        found = plugins.load(params.code)(request)
        if isinstance(found, Examples):
            return found
        if not hasattr(found, "to_parquet"):
            raise InputError(f"{params.source} must return a DataFrame, or Examples.")
        with TemporaryDirectory() as scratch:
            found.to_parquet(path := f"{scratch}/source.parquet", index=False)
            examples = load_files(replace(request, params=replace(params, path=path)))
            return replace(examples, inputs=_in_memory(examples.inputs))


def _in_memory(inputs: Any) -> Any:
    """Images would otherwise be read when their file is gone."""
    if isinstance(inputs, Features):
        return replace(
            inputs, parts={name: _in_memory(part) for name, part in inputs.parts.items()}
        )
    return replace(inputs, items=list(inputs.items))


def load_files(request: Request) -> Examples:
    """The user's own table or folder of images."""
    params = request.params
    if params.path is None:
        raise InputError(
            "data.path is not set. Name your table or folder of images: "
            "adame run --set data.path=PATH"
        )
    path = locate_existing(params.path, request.root)

    from adame.data.sources.files import read_examples

    request.progress(f"Reading {path.name}", 0, 1)
    examples = read_examples(path, params.columns, params.skip_unreadable)
    request.progress(f"Reading {path.name}", 1, 1)
    # These notes are stored, and must read the same in every clone.
    here = f"{path.parent.as_posix().rstrip('/')}/"
    notes = (replace(note, what=note.what.replace(here, "")) for note in examples.skipped)
    return replace(examples, skipped=tuple(notes))
