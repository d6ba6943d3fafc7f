"""What the learners share when they load pretrained models, from timm or from transformers."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from difflib import get_close_matches
from typing import Any

from adame.errors import InputError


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
