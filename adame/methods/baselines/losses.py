"""The baselines that are one loss each, written as a user would write them.

`hooked.py` makes a method of each. Reading their params imports no torch.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from torch import Tensor

    from adame.learners.neural.training.hook import Batch

Function = TypeVar("Function")


def _with(**attributes: Any) -> Callable[[Function], Function]:
    def marked(function: Function) -> Function:
        vars(function).update(attributes)
        return function

    return marked


def erm(batch: "Batch") -> "Tensor":
    return batch.losses.mean()


@_with(balanced=True)
def reweight(batch: "Batch") -> "Tensor":
    """Every group counts alike, since balanced batches draw them alike (Idrissi et al. 2022)."""
    return batch.group_means(batch.losses).mean()


@_with(search={"step": {"low": 1e-3, "high": 0.1, "log": True}}, balanced=True)
def group_dro(batch: "Batch", step: float = 0.01) -> "Tensor":
    """Sagawa et al. 2020, Algorithm 1."""
    from adame.learners.neural.training.losses import worst_group_loss

    return worst_group_loss(batch, step)


@_with(search={"weight": {"low": 0.01, "high": 10, "log": True}}, balanced=True)
def coral(batch: "Batch", weight: float = 1.0) -> "Tensor":
    """Deep CORAL (Sun and Saenko 2016): all pairs of domains' features should vary alike.

    The means are matched too, as in DomainBed and WILDS. A domain with one row has no covariance.
    """
    import torch

    parts = [part for part in batch.by_domain(batch.features) if len(part) > 1]
    risk = batch.group_means(batch.losses).mean()
    if len(parts) < 2:
        return risk
    means = torch.stack([part.mean(0) for part in parts])
    centred = [part - mean for part, mean in zip(parts, means, strict=True)]
    covariances = torch.stack([part.T @ part / (len(part) - 1) for part in centred])
    # The mean squared difference over all pairs is twice the variance.
    return risk + weight * 2 * (means.var(0).mean() + covariances.var(0).mean())


@_with(search={"weight": {"low": 0.1, "high": 1e4, "log": True}}, balanced=True, checkpoint="last")
def irm(batch: "Batch", weight: float = 10.0, warmup: float = 0.3) -> "Tensor":
    """IRMv1 (Arjovsky et al. 2019): no domain should gain from scaling the logits.

    The square of a domain's mean slope is estimated without bias, from pairs of different rows.
    """
    import torch

    scales = torch.ones_like(batch.logits[:, :1], requires_grad=True)
    total = batch.losses_of(batch.logits * scales).sum()
    [slopes] = torch.autograd.grad(total, scales, create_graph=True)
    squares = [
        (part.sum() ** 2 - part.square().sum()) / max(len(part) * (len(part) - 1), 1)
        for part in batch.by_domain(slopes)
    ]
    return _penalised(batch, torch.stack(squares).mean(), weight, warmup)


@_with(search={"weight": {"low": 0.1, "high": 1e4, "log": True}}, balanced=True, checkpoint="last")
def vrex(batch: "Batch", weight: float = 10.0, warmup: float = 0.3) -> "Tensor":
    """V-REx (Krueger et al. 2021): the groups' risks should be equal."""
    return _penalised(batch, batch.group_means(batch.losses).var(correction=0), weight, warmup)


def _penalised(batch: "Batch", penalty: "Tensor", weight: float, warmup: float) -> "Tensor":
    """As in both papers, the weight is at most 1 for the share `warmup` of the steps.

    Dividing by it keeps the gradient's size, which would otherwise jump under Adam's feet.
    """
    if batch.step < warmup * batch.steps:
        weight = min(weight, 1.0)
    return (batch.group_means(batch.losses).mean() + weight * penalty) / max(weight, 1.0)
