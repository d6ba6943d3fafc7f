"""An image model from Hugging Face, as a body to fine-tune."""

from typing import Any

import torch
from torch import Tensor

from adame.data.inputs import Inputs
from adame.errors import InputError
from adame.learners.base import Workspace
from adame.learners.frozen.encoders import HubImages, load_encoder
from adame.learners.frozen.learner import EncoderSpec
from adame.learners.neural.architecture import Reader
from adame.learners.neural.pixels import pixel_reader
from adame.learners.neural.text_networks import EncoderBody


class HubImageBody(EncoderBody):
    """The mean of the last map, or the first token beside the mean of all."""

    kind = "hub-images"
    mean: Tensor
    std: Tensor

    def __init__(self, stochastic_depth: float = 0, **settings: Any) -> None:
        super().__init__(stochastic_depth, **settings)
        for name in ("mean", "std"):
            self.register_buffer(name, torch.tensor(settings[name]).view(-1, 1, 1), False)
        with torch.no_grad():
            self.width = self.eval()(torch.zeros(1, 3, settings["size"], settings["size"])).shape[1]

    def reader(self, inputs: Inputs, workspace: Workspace, training: bool) -> Reader:
        return pixel_reader(inputs, self.settings["size"], workspace)

    def forward(self, images: Tensor) -> Tensor:
        standard = (images - self.mean) / self.std
        last = self.model(standard, **self.settings["options"]).last_hidden_state
        return last.mean((2, 3)) if last.ndim == 4 else torch.cat([last[:, 0], last.mean(1)], 1)


def pretrained_body(spec: EncoderSpec, stochastic_depth: float) -> HubImageBody:
    found = load_encoder(spec, None, torch.device("cpu"))
    if not isinstance(found, HubImages):
        raise InputError(f"{spec.model} holds a model of timm's. Give its name in timm instead.")
    settings = {name: getattr(found, name) for name in ("mean", "std", "options")}
    config = found.network.config.to_json_string()
    body = HubImageBody(stochastic_depth, config=config, size=spec.length, **settings)
    body.model.load_state_dict(found.network.state_dict())
    return body
