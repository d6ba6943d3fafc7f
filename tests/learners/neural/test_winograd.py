import pytest
import timm
import torch
from torch import nn

from adame.learners.neural import winograd
from adame.learners.neural.device import pick_compute
from adame.learners.neural.winograd import Winograd

CPU = torch.device("cpu")


def noise(*shape):
    return torch.randn(shape).to(memory_format=torch.channels_last)


def results(layer, images):
    """The output, and the gradients of a random projection of it."""
    output = layer(images)
    slopes = torch.randn(output.shape, generator=torch.Generator().manual_seed(1))
    return [output, *torch.autograd.grad(output, [images, *layer.parameters()], slopes)]


def is_ours(output):
    steps = [output.grad_fn, *(step for step, _ in output.grad_fn.next_functions)]
    return any(type(step).__name__ == "_ConvolutionBackward" for step in steps)


@pytest.mark.parametrize("kept_bytes", [0, 1 << 30])
@pytest.mark.parametrize(
    ("count", "height", "width", "bias"),
    [(32, 2, 2, False), (32, 3, 3, True), (9, 7, 5, True), (40, 6, 6, False), (2, 53, 50, False)],
)
def test_outputs_and_gradients_are_those_of_a_direct_convolution(
    monkeypatch, count, height, width, bias, kept_bytes
):
    monkeypatch.setattr(winograd, "_KEPT_BYTES", kept_bytes)
    torch.manual_seed(0)
    layer = nn.Conv2d(64, 72, 3, padding=1, bias=bias)
    images = noise(count, 64, height, width).requires_grad_()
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
    layer, images = nn.Conv2d(**settings | change), noise(8, 128, 8, 8)
    with Winograd():
        found = layer(images)
    assert not is_ours(found)
    assert torch.equal(found, layer(images))


def test_another_layout_and_a_callers_autocast_are_left_as_they_are():
    layer, images = nn.Conv2d(64, 64, 3, padding=1), noise(8, 64, 8, 8)
    with Winograd():
        assert is_ours(layer(images))
        assert layer(images.contiguous()).is_contiguous()
        with torch.autocast("cpu"):
            assert not is_ours(layer(images))


def test_a_large_input_is_not_kept_a_second_time():
    layer, images = nn.Conv2d(64, 64, 3, padding=1, bias=False), noise(12, 64, 56, 56)
    with Winograd():
        output = layer(images)
    storages = [part.untyped_storage() for part in output.grad_fn.saved_tensors]
    added = [one.nbytes() for one in storages if one.data_ptr() != images.data_ptr()]
    assert 0 < sum(added) < images.nbytes / 10


def test_a_timm_network_gets_the_same_gradients():
    torch.manual_seed(0)
    network = timm.create_model("resnet10t", num_classes=3, zero_init_last=False).eval()
    images = noise(8, 3, 32, 32).requires_grad_()
    expected = results(network, images)
    with Winograd():
        found = results(network, images)
    ours, theirs = (torch.cat([part.flatten() for part in one]) for one in (found, expected))
    assert 0 < (ours - theirs).norm() < 0.02 * theirs.norm()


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
        assert is_ours(layer(noise(8, channels, 8, 8))) == expected
