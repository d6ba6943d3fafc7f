"""What the training loop and the saved model need from each kind of network."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import Any, ClassVar, TypeAlias

import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map

from adame.core.arrays import Ints
from adame.data.inputs import Inputs
from adame.learners.base import Workspace
from adame.learners.neural.device import to_device

Reader: TypeAlias = Callable[[Ints], NDArray[Any]]
"""From rows to their (b, size, size, 3) uint8 pixels, or (b, length) token ids padded with -1."""


class Body(nn.Module):
    """All of a network but its last layer: from inputs to batches, and to (b, width) features.

    `type(body)(**body.settings)` builds it again offline, with random weights.
    """

    kind: ClassVar[str]
    width: int
    is_whole = False
    """A user's module: it gives logits itself, and may rely on the usual memory layout."""

    def __init__(self, **settings: Any) -> None:
        super().__init__()
        self.settings = settings

    def reader(self, inputs: Inputs, workspace: Workspace, training: bool) -> Reader:
        raise NotImplementedError

    def blocks(self) -> Sequence[Sequence[nn.Parameter]]:
        """Every weight, in blocks from the input to the output."""
        raise NotImplementedError

    def with_features(self, batch: Tensor) -> tuple[Tensor, Tensor]:
        """Its features and its output, which differ only if it gives logits."""
        output = self(batch)
        return output, output

    def feature_extractor(self) -> "Body":
        """The body that gives features. It is this one, unless this one gives logits."""
        return self


class Copies(nn.ModuleList):
    """Copies of a block on one input. Each row's outputs follow one another in the batch."""

    def forward(self, *arguments: Any, **options: Any) -> Any:
        def joined(*parts: Any) -> Any:
            return torch.stack(parts, 1).flatten(0, 1) if isinstance(parts[0], Tensor) else parts[0]

        return tree_map(joined, *(block(*arguments, **options) for block in self))

    def __getattr__(self, name: str) -> Any:
        """Some models read their blocks' settings."""
        blocks = vars(self).get("_modules")
        plain = vars(blocks["0"]) if blocks and not name.startswith("_") else {}
        return plain[name] if name in plain else super().__getattr__(name)


def _side_by_side(body: Any, arguments: object, features: Tensor) -> Tensor:
    return features.reshape(-1, body.width)


class Network(nn.Module):
    """A body, and a linear last layer that starts at zero, or as the identity after logits.

    A trunk's settings name its last block as `fork`. With `copies` of it, the features are theirs.
    """

    def __init__(self, body: Body, outputs: int) -> None:
        super().__init__()
        self.body = body
        if count := body.settings.get("copies"):
            block = body.get_submodule(fork := body.settings["fork"])
            body.set_submodule(fork, Copies(deepcopy(block) for _ in range(count)))
            body.width *= count
            body.register_forward_hook(_side_by_side)
        self.head = nn.Linear(body.width, outputs)
        (nn.init.eye_ if body.is_whole else nn.init.zeros_)(self.head.weight)
        nn.init.zeros_(self.head.bias)

    def forward(self, batch: Tensor) -> Tensor:
        return self._logits(self.body(batch))

    def with_features(self, batch: Tensor) -> tuple[Tensor, Tensor]:
        """The features and the logits, from one pass."""
        features, output = self.body.with_features(batch)
        return features.float(), self._logits(output)

    def _logits(self, output: Tensor) -> Tensor:
        with torch.autocast(output.device.type, enabled=False):  # bf16 logits have 3 digits
            logits: Tensor = self.head(output.float())
        return logits

    def unfreeze(self, last_blocks: int | None) -> None:
        """Get ready to train the last layer and `last_blocks` blocks, or else everything."""
        blocks = self.body.blocks()
        if fork := self.body.settings.get("fork"):
            last = {*self.body.get_submodule(fork).parameters()}
            blocks = [[*{*self.body.parameters()} - last], [*last]]
        frozen = 0 if last_blocks is None else max(0, len(blocks) - last_blocks)
        self.requires_grad_(True).train()
        for block in blocks[:frozen]:
            for weight in block:
                weight.requires_grad_(False)
        for module in self.body.modules():  # Frozen batch norms keep their statistics too.
            free = [weight.requires_grad for weight in module.parameters()]
            if free and not any(free):
                module.eval()


class Undrawn(TorchFunctionMode):
    """Zeroes the weights that would be drawn at random, which takes longer than loading them."""

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        target = args[0] if args else kwargs.get("tensor")
        name = getattr(func, "__name__", "")
        if isinstance(target, nn.Parameter) and name.endswith(("uniform_", "normal_")):
            return nn.init.zeros_(target)
        return func(*args, **kwargs)


def as_input(batch: NDArray[Any], device: torch.device) -> Tensor:
    """What a reader gave, as a body takes it: (b, 3, size, size) in [0, 1], or token ids."""
    tensor = to_device(batch, device)
    return tensor.permute(0, 3, 1, 2).float().div_(255) if tensor.dtype == torch.uint8 else tensor


def skip_rows(branch: Tensor, chance: float) -> Tensor:
    """Stochastic depth: zero a residual branch for some rows, and keep its mean."""
    if not chance:
        return branch
    kept = branch.new_empty((len(branch),) + (1,) * (branch.ndim - 1)).bernoulli_(1 - chance)
    return branch * (kept / (1 - chance))
