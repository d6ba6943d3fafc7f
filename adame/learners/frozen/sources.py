"""Finds a frozen encoder's files: on the hub at one revision, or in a folder."""

from contextlib import nullcontext
from pathlib import Path

from adame.errors import InputError
from adame.hashing import digest, digest_files

_FILES = ["config.json", "preprocessor_config.json", "model*.safetensors*", "*token*.json"]
_VOCABULARIES = ["vocab.*", "merges.txt", "*.model"]


def timm_name(model: str) -> str | None:
    """The model's name in timm, or None for a Hugging Face name or a folder."""
    name = model.removeprefix("timm/")
    return None if "/" in name or Path(model).is_dir() else name


def folder_revision(model: str) -> str | None:
    """The hash of a model in a local folder, whose name alone says nothing of its weights."""
    return digest(digest_files(Path(model))) if Path(model).is_dir() else None


def locate(model: str, pretrained: bool, revision: str | None = None) -> Path | None:
    """The folder with the weights, or None for random ones. The hub's is named for its commit."""
    name = timm_name(model)
    repository = model if name is None else _timm_repository(name)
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


def _timm_repository(name: str) -> str | None:
    import timm

    try:
        config = timm.get_pretrained_cfg(name) if timm.is_model(name) else None
    except RuntimeError:  # a known architecture with an unknown tag
        config = None
    if config is None:
        raise InputError(
            f"Unknown model {name!r}. Give a name that timm.list_models() lists, such as "
            "resnet18.a1_in1k, a Hugging Face OWNER/NAME, or a folder."
        )
    repository: str | None = config.hf_hub_id
    return repository


def _download(repository: str, revision: str | None) -> Path:
    from huggingface_hub import snapshot_download, try_to_load_from_cache
    from huggingface_hub.utils.tqdm import disable_progress_bars

    try:
        cached = try_to_load_from_cache(repository, "model.safetensors", revision=revision)
        with disable_progress_bars() if isinstance(cached, str) else nullcontext():
            found = snapshot_download(
                repository, revision=revision, allow_patterns=_FILES + _VOCABULARIES
            )
    # The hub's client raises its own errors, its HTTP library's, and ValueError for a bad name.
    except Exception as error:
        raise InputError(
            f"Cannot get the model {repository} from Hugging Face ({type(error).__name__}). "
            "Check its name and the network, or give a folder that holds it."
        ) from error
    return Path(str(found))
