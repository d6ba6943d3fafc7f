import pytest
import timm
import torch
from torch import nn

from adame.learners.device import pick_compute
from adame.learners.winograd import Winograd

CPU = torch.device("cpu")


def results(layer, images):
    """The output, and the gradients of a random projection of it."""
    output = layer(images)
    slopes = torch.randn(output.shape, generator=torch.Generator().manual_seed(1))
    return [output, *torch.autograd.grad(output, [images, *layer.parameters()], slopes)]


def is_ours(output):
    steps = [output.grad_fn, *(step for step, _ in output.grad_fn.next_functions)]
    return any(type(step).__name__ == "_ConvolutionBackward" for step in steps)


@pytest.mark.parametrize("layout", [torch.channels_last, torch.contiguous_format])
@pytest.mark.parametrize(
    ("count", "height", "width", "bias"),
    [(32, 2, 2, False), (32, 3, 3, True), (9, 7, 5, True), (40, 6, 6, False), (2, 53, 50, False)],
)
def test_outputs_and_gradients_are_those_of_a_direct_convolution(
    count, height, width, bias, layout
):
    torch.manual_seed(0)
    layer = nn.Conv2d(64, 72, 3, padding=1, bias=bias).to(memory_format=layout)
    images = torch.randn(count, 64, height, width).to(memory_format=layout).requires_grad_()
    expected = results(layer, images)
    with Winograd():
        found = results(layer, images)
    assert is_ours(found[0])
    assert not is_ours(expected[0])
    for ours, theirs in zip(found, expected, strict=True):
        assert (ours - theirs).norm() < 2e-5 * theirs.norm()


@pytest.mark.parametrize(
    "change",
    [
        {"stride": 2},
        {"padding": 0},
        {"padding": "same"},
        {"padding_mode": "reflect"},
        {"dilation": 2},
        {"groups": 2},
        {"kernel_size": (3, 1)},
        {"out_channels": 8},
    ],
    ids=str,
)
def test_any_other_convolution_is_left_as_it_is(change):
    settings = {"in_channels": 128, "out_channels": 128, "kernel_size": 3, "padding": 1}
    layer, images = nn.Conv2d(**settings | change), torch.randn(8, 128, 8, 8)
    with Winograd():
        found = layer(images)
    assert not is_ours(found)
    assert torch.equal(found, layer(images))


def test_a_timm_network_gets_the_same_gradients():
    torch.manual_seed(0)
    network = timm.create_model("resnet10t", num_classes=3).eval()
    images = torch.randn(8, 3, 32, 32, requires_grad=True)
    expected = results(network, images)
    with Winograd():
        found = results(network, images)
    ours, theirs = (torch.cat([part.flatten() for part in one]) for one in (found, expected))
    assert 0 < (ours - theirs).norm() < 1e-3 * theirs.norm()


@pytest.mark.parametrize(
    ("vectors", "precision", "channels", "expected"),
    [
        ("AVX2", "fp32", 256, True),
        ("AVX2", "bf16", 256, False),
        ("AVX2", "fp32", 64, False),
        ("AVX512", "fp32", 256, True),
        ("DEFAULT", "fp32", 256, False),
    ],
)
def test_it_is_chosen_for_large_networks_in_fp32_on_x86(
    monkeypatch, vectors, precision, channels, expected
):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: vectors)
    monkeypatch.setenv("ADAME_PRECISION", precision)
    layer = nn.Conv2d(channels, channels, 3, padding=1)
    with pick_compute(layer, CPU).forward():
        assert is_ours(layer(torch.randn(8, channels, 8, 8))) == expected
