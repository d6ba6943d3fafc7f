"""Pretrained models: finding them, their revision, and how one is run as a frozen encoder.

The revision matters because weights can change under a name.
"""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from difflib import get_close_matches
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, TypeAlias

from adame.data.schema import Kind
from adame.errors import InputError
from adame.provenance.hashing import digest, digest_file, digest_files

_HUB_SECONDS = 600
"""How long an answer of the hub's is kept."""
_WAIT_SECONDS = 5
_FILES = ["config.json", "*processor_config.json", "model*.safetensors*", "*token*.json"]
_VOCABULARIES = ["vocab.*", "merges.txt", "*.model"]

Pooling: TypeAlias = Literal["first", "mean", "both"]


def expanded(model: str) -> str:
    """A model's name, or its folder with any `~` spelt out."""
    return os.path.expanduser(model)  # noqa: PTH111 - `Path` would drop the ./ of a folder


def timm_config(model: str) -> Any:
    """Only names in timm's registry pass, so that loading a saved model asks no hub."""
    import timm

    with suppress(RuntimeError):  # a known model with an unknown tag
        if timm.is_model(model) and (config := timm.get_pretrained_cfg(model)):
            return config
    nearest = get_close_matches(model, timm.list_models() + timm.list_pretrained(), 1, 0)[0]
    raise InputError(f"Unknown model: timm has no {model!r}. The nearest name is {nearest!r}.")


@contextmanager
def explain_download(model: str, fix: str = "give a folder that holds it") -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # The hub's client has its own errors, and its HTTP library's.
        raise InputError(
            f"Cannot load the model {model} ({type(error).__name__}). Check its name and the "
            f"network, copy it into the Hugging Face cache (HF_HOME), or {fix}."
        ) from error


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """It would draw a bar, and list the weights that are left out on purpose, for every job."""
    from transformers.utils import logging

    level, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if bars:
            logging.enable_progress_bar()


def load_transformer(loader: Any, source: str, **options: Any) -> Any:
    """The model in float32. transformers would draw any missing weight at random, so we refuse."""
    with quiet_transformers():
        network, report = loader.from_pretrained(
            source,
            dtype="float32",
            trust_remote_code=False,
            ignore_mismatched_sizes=True,  # to name them below
            output_loading_info=True,
            **options,
        )
    unfilled = {*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])}
    if needed := sorted(key for key in unfilled if "pooler" not in key):  # we use no pooler
        raise InputError(
            f"The checkpoint of {source} does not fit its config.json: it has no weights for "
            f"{needed[0]} ({len(needed)} such in all). Save the model again with save_pretrained, "
            "or choose another."
        )
    return network


def revision(model: str) -> str | None:
    """The content hash of a file or folder, or the commit on the hub: offline, the cached one.

    None if neither is to be had. Whoever then reads the weights says why.
    """
    path = Path(expanded(model)).absolute()
    if not path.exists():
        return _commit(model, int(time.monotonic() // _HUB_SECONDS))
    stats = {file: file.stat() for file in [path, *path.rglob("*")] if file.is_file()}
    stamps = frozenset((file, stat.st_size, stat.st_ctime_ns) for file, stat in stats.items())
    return _content(path, stamps)


@lru_cache(maxsize=16)
def _content(path: Path, stamps: object) -> str:
    return digest(digest_files(path)) if path.is_dir() else digest_file(path)


@lru_cache(maxsize=16)
def _commit(repository: str, period: int) -> str | None:
    from huggingface_hub import constants, model_info

    with suppress(Exception):  # The hub's client has its own errors, and its HTTP library's.
        return str(model_info(repository, timeout=_WAIT_SECONDS).sha)
    with suppress(OSError):
        cached = f"models--{repository.replace('/', '--')}"
        return Path(constants.HF_HUB_CACHE, cached, "refs", "main").read_text()
    if repository.startswith("timm/"):  # timm takes seconds to import, so it is asked last
        with suppress(InputError):
            listed = timm_config(repository.removeprefix("timm/")).hf_hub_id
            return _commit(listed, period) if listed and listed != repository else None
    return None


def timm_name(model: str) -> str | None:
    """The model's name in timm, or None for a Hugging Face name or a folder."""
    name = model.removeprefix("timm/")
    return None if "/" in name or Path(model).is_dir() else name


def weights_name(model: str) -> str:
    """The name that `revision` takes."""
    return f"timm/{name}" if (name := timm_name(model)) else model


def locate(model: str, pretrained: bool, revision: str | None = None) -> Path | None:
    """The folder with the weights, or None for random ones. The hub's is named for its commit."""
    name = timm_name(model)
    repository = model if name is None else timm_config(name).hf_hub_id
    if not pretrained:
        return None
    if not repository:
        raise InputError(f"timm has no published weights for {model}. Choose another model.")
    if not (folder := Path(expanded(model))).is_dir():
        folder = _download(repository, revision)
    if not any(folder.glob("model*.safetensors")) or not (folder / "config.json").is_file():
        raise InputError(
            f"The model {model} needs a config.json and safetensors weights, as pickled ones are "
            "never loaded. Choose another model, or convert it with save_pretrained."
        )
    return folder


def _download(repository: str, revision: str | None) -> Path:
    from huggingface_hub import snapshot_download, try_to_load_from_cache
    from huggingface_hub.utils.tqdm import disable_progress_bars

    with explain_download(repository):
        cached = try_to_load_from_cache(repository, "model.safetensors", revision=revision)
        with disable_progress_bars() if isinstance(cached, str) else nullcontext():
            wanted = _FILES + _VOCABULARIES
            return Path(snapshot_download(repository, revision=revision, allow_patterns=wanted))


@dataclass(frozen=True)
class EncoderSpec:
    """All that decides an example's features. Heads with equal specs share them."""

    kind: Kind
    model: str
    pretrained: bool
    length: int
    """An image's side in pixels, or the most tokens of a text."""
    prefix: str
    pooling: Pooling
    layers: int
    revision: str | None = None
    """The hub's commit, or the hash of a local folder. None until the weights are first read."""
    precision: str = "fp32"
    as_published: bool = True
    """Follow all the settings that were saved with the weights. Otherwise a timm model gets its
    architecture's, and any other only the mean and spread in its `preprocessor_config.json`."""
