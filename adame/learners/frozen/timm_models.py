"""Loads image encoders through timm, with the settings that were saved beside their weights."""

import json
from pathlib import Path
from typing import Any

from safetensors.torch import load_file, save_file

from adame.errors import InputError
from adame.learners.neural.architecture import Undrawn
from adame.learners.pretrained import EncoderSpec, timm_config, timm_name

_CONFIG, _WEIGHTS, _HEADLESS = "config.json", "model.safetensors", "headless.safetensors"
_KEPT = ("input_size", "fixed_input_size", "mean", "std")


def description(spec: EncoderSpec, folder: Path | None, bundled: bool) -> dict[str, Any] | None:
    """timm's `config.json` for the model, or None for a model of transformers.

    An `architecture` with nothing beside it takes all its settings from timm's registry.
    """
    if not bundled and (name := timm_name(spec.model)):
        return {"architecture": name}
    if folder is None:
        return None
    try:
        config: dict[str, Any] = json.loads((folder / _CONFIG).read_bytes())
    except (OSError, ValueError):
        raise InputError(f"{folder / _CONFIG} is missing or damaged. Restore it.") from None
    if "architecture" not in config:
        return None
    return config if spec.as_published else {"architecture": config["architecture"]}


def network(config: dict[str, Any], folder: Path | None, size: int) -> Any:
    """The model without its classifier, for RGB images of this side. Random with no `folder`."""
    import timm

    timm_config(config["architecture"])  # refuses a name that timm does not know
    registered = len(config) == 1
    source = config["architecture"] if registered else f"local-dir:{folder}"
    arguments = timm.models.resolve_model_input_args(source, {"img_size": size}, in_chans=3)
    if len(arguments["pretrained_cfg"]["mean"]) not in (1, 3):
        raise ValueError("it reads neither colour nor grey images.")
    headless: dict[str, Any] = arguments | {"num_classes": 0}
    if folder is None:
        return timm.create_model(**headless)
    # timm's own loader resizes position embeddings to suit the image.
    loading: dict[str, Any] = {
        "pretrained": True,
        "pretrained_cfg_overlay": {"source": None, "file": str(folder / _WEIGHTS)},
    }
    if (folder / _HEADLESS).exists():
        weights = load_file(folder / _HEADLESS)
    elif registered:
        return timm.create_model(**headless, **loading)
    else:  # With its classifier, since timm passes over missing weights when it drops that.
        weights = timm.create_model(**arguments, **loading).state_dict()
    with Undrawn():
        model = timm.create_model(**headless)
    if missing := model.load_state_dict(weights, strict=False).missing_keys:
        raise ValueError(f"its weights lack {missing[0]}.")
    return model


def save(model: Any, config: dict[str, Any], folder: Path) -> None:
    from timm.models import get_model_args

    weights = {key: value.cpu().contiguous() for key, value in model.state_dict().items()}
    save_file(weights, folder / _HEADLESS)
    if len(config) > 1:
        config = {
            "architecture": config["architecture"],
            "model_args": get_model_args(model),
            "pretrained_cfg": {key: model.pretrained_cfg[key] for key in _KEPT},
        }
    (folder / _CONFIG).write_text(json.dumps(config))
