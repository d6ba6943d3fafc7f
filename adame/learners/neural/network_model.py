"""A trained network with its preprocessing: scoring, saving and loading."""

import math
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Self

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from adame.core.arrays import Floats, Ints
from adame.data.inputs import Inputs, Texts, part_of
from adame.errors import InputError, TrainingError
from adame.learners.base import Model, Workspace
from adame.learners.neural.architecture import Network, Undrawn, as_input
from adame.learners.neural.device import explain_memory, full_precision, pick_device, seeded
from adame.learners.neural.pixels import read_ahead
from adame.provenance.storage import read_json, write_json

# By name, so that the code of one kind is no part of what the others rest on.
_BODIES = {
    "cnn": "neural.image_networks:CnnBody",
    "timm": "neural.image_networks:TimmBody",
    "attention": "neural.text_networks:AttentionBody",
    "encoder": "neural.text_networks:EncoderBody",
    "table": "neural.table_network:TableBody",
    "hub-images": "trunk.hub_images:HubImageBody",
    "torch": "plugins.module_network:ModuleBody",
}
_DESCRIPTION, _WEIGHTS = "network.json", "network.safetensors"
_BATCH_PIXELS = {"cpu": 256 * 32 * 32, "cuda": 32 * 256 * 256}
_BATCH_TEXTS = {"cpu": 32, "cuda": 64}


@dataclass(frozen=True, eq=False)
class NetworkModel(Model):
    """Scores in fp32, since rounding to bf16 would let a row's scores vary with its batch."""

    format = "network"
    network: Network
    """Rests on the CPU, so that a large pool does not fill the GPU."""
    drift: float
    """How far training has moved the body. See `adame.learners.neural.training.cost.drift`."""

    def __post_init__(self) -> None:
        # One layout, however it was trained, so that it scores the same once saved and loaded.
        self.network.requires_grad_(False).eval()
        layout = torch.contiguous_format if self.network.body.is_whole else torch.channels_last
        self.network.to("cpu", memory_format=layout)  # type: ignore[call-overload]

    def scores(self, inputs: Inputs, rows: Ints, workspace: Workspace) -> Floats:
        scores = self._run(self.network, self.network.head.out_features, inputs, rows, workspace)
        if not np.isfinite(scores).all():
            raise TrainingError("The network's scores are not finite. Lower its learning_rate.")
        return scores

    def features(self, inputs: Inputs, rows: Ints, workspace: Workspace) -> Floats:
        return self._run(self.network.body, self.network.body.width, inputs, rows, workspace)

    def feature_extractor(self) -> Self:
        """A model whose `features` are never logits. It is for a new last layer to stand on."""
        with seeded(torch.device("cpu"), 0):
            body = self.network.body.feature_extractor()
            if body is self.network.body:
                return self
            return replace(self, network=Network(body, self.network.head.out_features))

    def save(self, folder: Path) -> None:
        weights = {
            name: tensor.clone(memory_format=torch.contiguous_format)
            for name, tensor in self.network.state_dict().items()
        }
        (folder / _WEIGHTS).write_bytes(safetensors.torch.save(weights))
        description = {
            "kind": self.network.body.kind,
            "outputs": len(self.network.head.bias),
            "drift": self.drift,
            "architecture": self.network.body.settings,
        }
        write_json(folder / _DESCRIPTION, description)

    @classmethod
    def load(cls, folder: Path, assets: Path | None) -> Self:
        description = read_json(folder / _DESCRIPTION)
        try:
            body_type = resolve_name(f"adame.learners.{_BODIES[description['kind']]}")
            with seeded(torch.device("cpu"), 0), Undrawn():
                network = Network(body_type(**description["architecture"]), description["outputs"])
            network.load_state_dict(safetensors.torch.load_file(folder / _WEIGHTS))
        except (KeyError, TypeError, RuntimeError) as error:
            raise InputError(
                f"{folder} holds a network that the installed libraries cannot rebuild. Install "
                "the releases of adame-ml, timm and transformers that saved it."
            ) from error
        return cls(network, description["drift"])

    def _run(
        self,
        layers: Callable[[Tensor], Tensor],
        width: int,
        inputs: Inputs,
        rows: Ints,
        workspace: Workspace,
    ) -> Floats:
        device = pick_device(workspace.device)
        read = self.network.body.reader(inputs, workspace, training=False)
        result = np.empty((len(rows), width), np.float32)
        if self.network.body.kind in ("attention", "encoder"):
            inputs = part_of(inputs, "text")
        if isinstance(inputs, Texts):  # Texts of like length share a batch, to save on padding.
            order = np.argsort([len(inputs.items[row]) for row in rows.tolist()], kind="stable")
            size = _BATCH_TEXTS[device.type]
        else:
            order = np.arange(len(rows))
            size = max(1, _BATCH_PIXELS[device.type] // math.prod(read(rows[:0]).shape[1:3]))
        parts = [order[first : first + size] for first in range(0, len(rows), size)]
        try:
            with (
                explain_memory("Lower the network's size, or score on another device."),
                closing(read_ahead(read, (rows[part] for part in parts))) as batches,
                full_precision(device),
                torch.no_grad(),
            ):
                self.network.to(device)
                for part, batch in zip(parts, batches, strict=True):
                    result[part] = layers(as_input(batch, device)).cpu().numpy()
        finally:
            self.network.cpu()
        return result
