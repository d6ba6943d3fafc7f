"""Finds a frozen encoder's files: on the hub at one revision, or in a folder."""

from contextlib import nullcontext
from pathlib import Path

from adame.errors import InputError
from adame.learners.hub import explain_download, timm_config
from adame.learners.pretrained import revision

_FILES = ["config.json", "preprocessor_config.json", "model*.safetensors*", "*token*.json"]
_VOCABULARIES = ["vocab.*", "merges.txt", "*.model"]


def timm_name(model: str) -> str | None:
    """The model's name in timm, or None for a Hugging Face name or a folder."""
    name = model.removeprefix("timm/")
    return None if "/" in name or Path(model).is_dir() else name


def weights_name(model: str) -> str:
    """The name that `pretrained.revision` takes."""
    return f"timm/{name}" if (name := timm_name(model)) else model


def folder_revision(model: str) -> str | None:
    """The hash of a model in a local folder, whose name alone says nothing of its weights."""
    return revision(model) if Path(model).is_dir() else None


def locate(model: str, pretrained: bool, revision: str | None = None) -> Path | None:
    """The folder with the weights, or None for random ones. The hub's is named for its commit."""
    name = timm_name(model)
    repository = model if name is None else timm_config(name).hf_hub_id
    if not pretrained:
        return None
    if not repository:
        raise InputError(f"timm has no published weights for {model}. Choose another model.")
    folder = Path(model) if Path(model).is_dir() else _download(repository, revision)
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
