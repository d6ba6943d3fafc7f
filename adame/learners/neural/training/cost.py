"""What a network costs: the arithmetic of training it, and its capacity."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from adame.core.arrays import Floats
from adame.learners.neural.architecture import Network


def flops_per_row(network: Network, batch: Tensor) -> float:
    """Count a forward pass, and twice as much again from the first free weight onwards.

    Leaves the network in evaluation mode, in which counting changes nothing.
    """
    counter = FlopCounterMode(display=False)
    before_free: list[int] = []
    hooks = [
        module.register_forward_pre_hook(lambda *_: before_free.append(counter.get_total_flops()))
        for module in network.modules()
        if any(weight.requires_grad for weight in module.parameters(recurse=False))
    ]
    try:
        # The counter knows the fused attention kernels of some devices only.
        with sdpa_kernel(SDPBackend.MATH), counter:
            network.eval()(batch)
    finally:
        for hook in hooks:
            hook.remove()
    return (3 * counter.get_total_flops() - 2 * before_free[0]) / len(batch)


def matrices(body: nn.Module) -> dict[str, Tensor]:
    """A copy of the body's weight matrices and kernels."""
    return {
        name: weight.detach().to("cpu", copy=True)
        for name, weight in body.named_parameters()
        if weight.ndim > 1
    }


def drift(before: Mapping[str, Tensor], after: Mapping[str, Tensor]) -> float:
    """The sum over layers of |W - W_0| / |W_0|, in Frobenius norms."""
    return sum(
        float((after[name] - start).norm() / start.norm())
        for name, start in before.items()
        if start.any()
    )


def capacity(head: nn.Linear, features: Floats, drift: float) -> float:
    """|W| * B * (1 + drift), for a last layer W and (n, d) features whose RMS norm is B.

    On fixed features, |W| * B / sqrt(m) bounds the Rademacher complexity of the last layer.
    Norm bounds for deep networks grow with the product over layers of 1 + |W - W_0| / |W_0|,
    and 1 + drift is that product to first order. So this is an estimate, and not a bound.
    The bias counts as a weight on a feature that is always 1.
    """
    weights = torch.cat([head.weight.flatten(), head.bias]).norm().item()
    radius = np.sqrt(1 + np.square(features, dtype=np.float64).sum(1).mean())
    return float(weights * radius * (1 + drift))
