"""Where a network runs, and in which precision.

The choices follow from the hardware and the architecture. A timer would make two runs differ.
"""

import os
import subprocess
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from adame.errors import InputError, TrainingError

_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
_LARGE_WEIGHTS = 200_000  # on a CPU, a smaller network gains nothing from bf16
_TORCH_SETTINGS = threading.RLock()


def pick_device(name: str) -> torch.device:
    """`auto` is CUDA when there is one. Other names are `cpu`, `cuda` and `cuda:N`."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cpu":
        return torch.device("cpu")
    kind, _, index = name.partition(":")
    if kind != "cuda" or (index and not index.isdecimal()):
        raise InputError(f"Unknown device {name!r}. Use auto, cpu, cuda or cuda:N.")
    if int(index or 0) >= torch.cuda.device_count():
        raise InputError(
            f"There is no device {name}: torch sees {torch.cuda.device_count()} GPUs. Use auto."
        )
    return torch.device("cuda", int(index) if index else torch.cuda.current_device())


def listed_gpus() -> list[str]:
    """Each NVIDIA GPU with its driver's version, or what is wrong with a driver that has one."""
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    try:
        listed = subprocess.run(query, capture_output=True, text=True, check=False, timeout=20)
    except subprocess.TimeoutExpired:
        return ["nvidia-smi does not answer"]
    except OSError:
        return []
    # Images for GPUs also run on machines with none, where nvidia-smi fails in other words.
    present = not listed.returncode or "version mismatch" in listed.stdout
    return listed.stdout.strip().splitlines() if present else []


@cache
def check_gpu(name: str) -> None:
    """Before training on the device `name`: on the CPU, a day's work for a GPU takes months."""
    if name == "cpu" or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return
    if not (gpus := listed_gpus()):
        return
    try:  # a kernel, since a build can see a GPU for which it has no code
        torch.zeros(1, device="cuda").add_(1).item()
    except (AssertionError, RuntimeError) as error:
        why = str(error).strip().partition("\n")[0]
        raise InputError(
            f"torch {torch.__version__} cannot use this GPU and driver ({gpus[0]}): "
            f"{why.rstrip('.')}. Update the driver and reboot, or install a build of torch for the "
            "CUDA version that nvidia-smi shows. To train on the CPU, set CUDA_VISIBLE_DEVICES=-1."
        ) from None


def has_fast_bf16(device: torch.device) -> bool:
    """Whether the hardware has bf16 instructions. Emulated bf16 is slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    # The first test honours ATEN_CPU_CAPABILITY, which can rule out what the chip has.
    return torch.backends.cpu.get_cpu_capability() == "AVX512" and bool(
        torch.cpu._is_avx512_bf16_supported()
    )


@dataclass(frozen=True)
class Compute:
    """How one network is trained on this machine."""

    device: torch.device
    precision: str
    channels_last: bool
    compiles: bool = False

    @property
    def layout(self) -> torch.memory_format:
        return torch.channels_last if self.channels_last else torch.contiguous_format

    def forward(self) -> AbstractContextManager[object]:
        """The arithmetic of a forward pass. The backward pass follows it."""
        mixed = self.precision != "fp32"
        return torch.autocast(self.device.type, _DTYPES[self.precision] if mixed else None, mixed)

    def compiled(self, network: Callable[[Tensor], Any]) -> Callable[[Tensor], Any]:
        """What training calls in place of `network`. The two share their weights."""
        if not self.compiles:
            return network
        torch.compiler.reset()  # torch stops compiling after 8 variants, which a pool soon has
        return torch.compile(network)

    def notes(self) -> dict[str, str]:
        return {
            "device": str(self.device),
            "precision": self.precision,
            "channels_last": str(self.channels_last).lower(),
            **({"compiled": "true"} if self.compiles else {}),
        }


def pick_compute(network: nn.Module, device: torch.device) -> Compute:
    """The fastest way to train `network`, unless ADAME_PRECISION names a precision."""
    precision = os.environ.get("ADAME_PRECISION") or "auto"
    if precision == "auto":
        precision = _fastest_precision(network, device)
    elif precision not in _DTYPES:
        raise InputError(f"ADAME_PRECISION is {precision!r}. Use auto, fp32, bf16 or fp16.")
    if (compiles := os.environ.get("ADAME_COMPILE") or "0") not in ("0", "1"):
        raise InputError(f"ADAME_COMPILE is {compiles!r}. Use 0 or 1.")
    convolves = any(isinstance(module, nn.Conv2d) for module in network.modules())
    convolves &= not any(getattr(part, "is_whole", False) for part in network.children())
    convolves &= device.type == "cpu" or precision != "fp32"
    return Compute(device, precision, convolves, compiles == "1")


def _fastest_precision(network: nn.Module, device: torch.device) -> str:
    if device.type == "cuda":
        if has_fast_bf16(device):
            return "bf16"
        return "fp16" if torch.cuda.get_device_capability(device) >= (7, 0) else "fp32"
    # oneDNN's bf16 kernels for depthwise convolutions are slower than its fp32 ones.
    depthwise = any(
        isinstance(layer, nn.Conv2d) and layer.groups == layer.in_channels > 1
        for layer in network.modules()
    )
    layers = [module for module in network.modules() if isinstance(module, nn.Conv2d | nn.Linear)]
    large = sum(layer.weight.numel() for layer in layers) >= _LARGE_WEIGHTS
    return "bf16" if has_fast_bf16(device) and large and not depthwise else "fp32"


def to_device(array: NDArray[Any], device: torch.device) -> Tensor:
    """Copy from pinned memory, so that the host need not wait for the GPU's queue to empty."""
    tensor = torch.from_numpy(array)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


def reseed(device: torch.device, seed: int) -> None:
    """Seed the generators that layers draw from. Call it inside `seeded`."""
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.default_generators[device.index].manual_seed(seed)


@contextmanager
def seeded(device: torch.device, seed: int) -> Iterator[None]:
    """Borrow torch's global generators, and put them back as they were.

    Dropout and initialisers accept no other generator, so threads of one process take turns.
    """
    gpus = [device.index] if device.type == "cuda" else []
    with _TORCH_SETTINGS, torch.random.fork_rng(gpus):
        reseed(device, seed)
        yield


@contextmanager
def full_precision(device: torch.device) -> Iterator[None]:
    """Keep cuDNN from rounding fp32 convolutions to TF32, as it does by default.

    The switch is the whole process's, so threads that use a GPU take turns.
    """
    if device.type != "cuda":
        yield
        return
    convolutions = torch.backends.cudnn.conv  # type: ignore[attr-defined]
    with _TORCH_SETTINGS:
        before, convolutions.fp32_precision = convolutions.fp32_precision, "ieee"
        try:
            yield
        finally:
            convolutions.fp32_precision = before


def attention_for_any_length() -> AbstractContextManager[object]:
    """Leave out cuDNN's attention, which makes a new plan for each new length of a batch."""
    return sdpa_kernel(
        [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
    )


@contextmanager
def explain_memory(advice: str) -> Iterator[None]:
    """Turn running out of memory, on any device, into a TrainingError that gives `advice`."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        typed = isinstance(error, MemoryError | torch.OutOfMemoryError)
        # The CPU allocator and the CUDA libraries raise a plain RuntimeError.
        signs = ("DefaultCPUAllocator", "out of memory", "ALLOC_FAILED", "bad_alloc")
        if not (typed or any(sign in str(error) for sign in signs)):
            raise
        raise TrainingError(f"Out of memory. {advice}") from error
