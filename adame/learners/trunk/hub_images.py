"""An image model from Hugging Face or from a folder, as a body to fine-tune."""

from typing import Any

import torch
from torch import Tensor

from adame.data.inputs import Inputs
from adame.learners.base import Workspace
from adame.learners.frozen.encoders import HubImages, load_encoder
from adame.learners.frozen.hugging_face import unmasked
from adame.learners.neural.architecture import Body, Reader
from adame.learners.neural.image_networks import TimmBody
from adame.learners.neural.pixels import pixel_reader
from adame.learners.neural.text_networks import EncoderBody
from adame.learners.pretrained import EncoderSpec


class HubImageBody(EncoderBody):
    """The mean of the last map, or the first token beside the mean of all."""

    kind = "hub-images"
    mean: Tensor
    std: Tensor

    def __init__(self, stochastic_depth: float = 0, **settings: Any) -> None:
        super().__init__(stochastic_depth, **settings)
        unmasked(self.model)
        for name in ("mean", "std"):
            self.register_buffer(name, torch.tensor(settings[name]).view(-1, 1, 1), False)
        with torch.no_grad():
            self.width = self.eval()(torch.zeros(1, 3, settings["size"], settings["size"])).shape[1]

    def reader(self, inputs: Inputs, workspace: Workspace, training: bool) -> Reader:
        return pixel_reader(inputs, self.settings["size"], workspace)

    def forward(self, images: Tensor) -> Tensor:
        standard = (images - self.mean) / self.std
        standard = standard.flip(1) if self.settings.get("blue_first") else standard
        last = self.model(pixel_values=standard, **self.settings["options"]).last_hidden_state
        return last.mean((2, 3)) if last.ndim == 4 else torch.cat([last[:, 0], last.mean(1)], 1)


def pretrained_body(spec: EncoderSpec, stochastic_depth: float) -> Body:
    """It starts as the frozen encoder of `spec`, and prepares its images in the same way."""
    found: Any = load_encoder(spec, None, torch.device("cpu"))
    settings = {"size": spec.length, "mean": found.mean, "std": found.std}
    body: HubImageBody | TimmBody
    if isinstance(found, HubImages):
        settings |= {"options": found.options, "blue_first": found.colours.blue_first}
        config = found.network.config.to_json_string()
        body = HubImageBody(stochastic_depth, config=config, **settings)
    else:
        from timm.models import get_model_args

        settings |= {"test_size": spec.length, "arguments": get_model_args(found.network)}
        body = TimmBody(stochastic_depth, model=found.config["architecture"], **settings)
    body.model.load_state_dict(found.network.state_dict())
    return body
