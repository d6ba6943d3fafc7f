"""A GPU that computes nothing, but refuses what a real one would: tensors on different devices.

Tensors on the CPU stay real. One that goes to `cuda` becomes a fake tensor of torch's, with a shape
and no values, and comes back as ones. Autograd cannot run without a driver, so a backward pass only
hands out gradients. That loses little, since its devices are those of the forward pass.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, nn
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode

_READS = ("item", "tolist", "__bool__", "__float__", "__int__", "__index__")


@contextmanager
def fake_cuda() -> Iterator[None]:
    """Inside it, and on this thread, the device `cuda` exists."""
    answers = {
        "torch.cuda.device_count": 1,
        "torch.cuda.current_device": 0,
        "torch.cuda.get_device_capability": (8, 0),
        "torch.cuda.is_bf16_supported": True,
        "torch.cuda.amp.common.amp_definitely_not_available": False,
        "torch.cuda.get_rng_state": None,
        "torch.cuda.set_rng_state": None,
        "torch.cuda.is_current_stream_capturing": False,
    }
    with ExitStack() as stack:
        for name, answer in answers.items():
            stack.enter_context(patch(name, lambda *_, answer=answer, **__: answer))
        stack.enter_context(patch("torch.cuda.default_generators", (torch.Generator(),)))
        # Inference mode would hand some operations to the real device.
        stack.enter_context(patch("torch.inference_mode", _no_grad))
        stack.enter_context(patch.object(nn.Module, "_apply", _move))
        # Choosing a kernel of cuDNN's, or a fused one for attention, would ask the driver.
        stack.enter_context(torch.backends.cudnn.flags(enabled=False))
        stack.enter_context(sdpa_kernel(SDPBackend.MATH))
        stack.enter_context(_Transfers())
        yield


class _Transfers(TorchFunctionMode):
    def __init__(self) -> None:
        self.fake = FakeTensorMode(allow_non_fake_inputs=True)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, getattr(func, "__name__", "")
        on_gpu = bool(args) and isinstance(args[0], FakeTensor)
        if name == "pin_memory":
            return args[0]
        if on_gpu and name == "backward":
            return _hand_out_gradients(args[0])
        if on_gpu and name in _READS:
            return func(_ones(args[0]))
        if on_gpu and name in ("numpy", "__array__"):
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        places = [kwargs.get("device"), *(args[1:2] if name == "to" else ())]
        asked = any(isinstance(p, str | torch.device) and "cuda" in str(p) for p in places)
        with self.fake if asked or on_gpu else nullcontext():
            result = func(*args, **kwargs)
        return _ones(result) if isinstance(result, FakeTensor) and not result.is_cuda else result


def _no_grad(on: bool = True) -> Any:
    return torch.no_grad() if on else nullcontext()


def _ones(like: Tensor) -> Tensor:
    return torch.ones(like.shape, dtype=like.dtype)


def _hand_out_gradients(loss: Tensor) -> None:
    seen, nodes = set(), [loss.grad_fn]
    while nodes:
        if (node := nodes.pop()) is not None and node not in seen:
            seen.add(node)
            nodes += [before for before, _ in node.next_functions]
            if hasattr(node, "variable"):
                node.variable.grad = torch.zeros_like(node.variable)


def _move(module: nn.Module, move: Callable[[Tensor], Tensor], recurse: bool = True) -> nn.Module:
    """`Module.to` swaps the contents of weights, which a real and a fake one cannot do."""
    for part in module.modules():
        for name, weight in list(part.named_parameters(recurse=False)):
            setattr(part, name, nn.Parameter(move(weight.detach()), weight.requires_grad))
        for name, buffer in list(part.named_buffers(recurse=False)):
            setattr(part, name, move(buffer))
    return module
