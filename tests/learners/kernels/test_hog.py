import numpy as np
import pytest

from adame.errors import InputError
from adame.learners import sharing
from adame.learners.base import Workspace
from adame.learners.kernels.descriptors import Histograms
from adame.learners.kernels.learners import Hog
from tests.learners.toy_tasks import as_texts

NOISE = np.random.default_rng(0).integers(0, 256, (4, 16, 16, 3), np.uint8)


@pytest.mark.parametrize("signed", [False, True])
def test_only_signed_histograms_tell_an_image_from_its_negative(signed):
    histograms = Histograms(16, 4, signed)
    plain, negative = histograms.describe(NOISE), histograms.describe(255 - NOISE)
    assert plain.shape == (4, histograms.width)
    assert np.allclose(plain, negative, atol=0.02) != signed


def test_an_edge_between_colours_of_equal_brightness_votes_in_its_own_cells():
    pixels = np.zeros((1, 16, 16, 3), np.uint8)
    pixels[:, :, :2, 0] = pixels[:, :, 2:, 1] = 200
    counts = Histograms(16, 4, signed=False).describe(pixels).reshape(9, 4, 4)
    assert counts[0, :, 0].min() > 0.5
    assert not counts[1:].any() and not counts[:, :, 2:].any()


def test_a_blank_image_has_finite_features():
    assert not Histograms(16, 4, signed=True).describe(0 * NOISE).any()


def test_more_cells_than_pixels_are_refused():
    with pytest.raises(InputError, match="cells"):
        Hog(size=8, cells=9)


def test_rows_are_computed_once_while_there_is_room(monkeypatch):
    monkeypatch.setattr(sharing, "LIMIT", 2 * 4 * 5)
    inputs, workspace, computed = as_texts(list("abcde")), Workspace(), []

    def ask(what, *rows, width=1):
        def compute(missing):
            computed.extend(f"{what}{row}" for row in missing)
            return np.repeat(missing[:, None], width, axis=1).astype(np.float32)

        found = sharing.remembered(workspace, what, (width,), inputs, np.array(rows), compute)
        assert found[:, 0].tolist() == list(rows)

    ask("a", 3, 1, 3), ask("b", 0), ask("a", 1, 2), ask("c", 0), ask("a", 2), ask("b", 0)
    ask("wide", 4, width=3), ask("wide", 4, width=3)
    assert computed == ["a1", "a3", "b0", "a2", "c0", "b0", "wide4", "wide4"]
