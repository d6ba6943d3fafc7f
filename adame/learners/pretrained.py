"""What a pretrained model's name stands for now, since its weights can change under the name."""

import time
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from adame.errors import InputError
from adame.hashing import digest, digest_file, digest_files
from adame.learners.hub import timm_config

_HUB_SECONDS = 600
"""How long an answer of the hub's is kept."""
_WAIT_SECONDS = 5


def revision(model: str) -> str | None:
    """The content hash of a file or folder, or the commit on the hub: offline, the cached one.

    None if neither is to be had. Whoever then reads the weights says why.
    """
    path = Path(model).absolute()
    if not path.exists():
        return _commit(model, int(time.monotonic() // _HUB_SECONDS))
    stats = {one: one.stat() for one in [path, *path.rglob("*")] if one.is_file()}
    return _content(path, frozenset((one, s.st_size, s.st_ctime_ns) for one, s in stats.items()))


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
            own = timm_config(repository.removeprefix("timm/")).hf_hub_id
            return _commit(own, period) if own and own != repository else None
    return None
