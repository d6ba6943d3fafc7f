import numpy as np
import pytest
import torch

from adame.learners.neural.networks import Augment
from adame.learners.neural.training.augment import mix, vary

IMAGES = torch.rand(64, 3, 8, 8, generator=torch.Generator().manual_seed(0))


def varied(images=IMAGES, **changes):
    return vary(images.clone(), Augment(**changes), np.random.default_rng(0))


def test_nothing_changes_by_default():
    assert torch.equal(varied(), IMAGES)
    assert mix(IMAGES, np.zeros(64, int), Augment(), np.random.default_rng(0))[1] is None


@pytest.mark.parametrize(
    ("changes", "forms"),
    [
        ({"flip_horizontal": True}, lambda image: [image, image.flip(2)]),
        ({"flip_vertical": True}, lambda image: [image, image.flip(1)]),
        ({"quarter_turns": True}, lambda image: [image.rot90(k, (1, 2)) for k in range(4)]),
        ({"invert": 0.5}, lambda image: [image, 1 - image]),
    ],
)
def test_each_image_takes_one_of_its_forms_and_every_form_occurs(changes, forms):
    taken = {
        [torch.allclose(form, after) for form in forms(before)].index(True)
        for before, after in zip(IMAGES, varied(**changes), strict=True)
    }
    assert len(taken) == len(forms(IMAGES[0]))


def test_brightness_moves_the_mean_and_contrast_does_not():
    dim = IMAGES / 4 + 0.25
    gain = varied(dim, brightness=0.3).mean((1, 2, 3)) / dim.mean((1, 2, 3))
    assert 0.7 <= gain.min() < 0.8 and 1.2 < gain.max() <= 1.3
    after = varied(dim, contrast=0.3)
    assert torch.allclose(after.mean((1, 2, 3)), dim.mean((1, 2, 3)), atol=1e-5)
    assert (after.std((1, 2, 3)) / dim.std((1, 2, 3))).max() > 1.2


def test_a_shift_moves_a_spot_no_further_than_asked():
    spot = torch.zeros(64, 3, 16, 16)
    spot[:, :, 8, 8] = 1
    moved = varied(spot, shift=0.25)[:, 0].sum(1) @ torch.arange(16.0) - 8
    assert 3 < moved.abs().max() <= 4
    assert torch.allclose(varied(rotate=1e-6), IMAGES, atol=1e-4)


@pytest.mark.parametrize("augment", [Augment(cutmix=1.0), Augment(mixup=1.0)])
def test_the_share_of_a_mix_is_its_share_of_the_pixels_and_groups_stay_apart(augment):
    shades, groups = np.arange(7, dtype=np.float32) / 7, np.arange(7) % 2
    for seed in range(5):
        images = torch.tensor(shades).view(7, 1, 1, 1).repeat(1, 3, 8, 8)
        after, mixed = mix(images, groups, augment, np.random.default_rng(seed))
        expected = mixed.share * shades + (1 - mixed.share) * shades[mixed.partners]
        np.testing.assert_allclose(after.mean((1, 2, 3)), expected, atol=1e-6)
        assert (groups[mixed.partners] == groups).all()
