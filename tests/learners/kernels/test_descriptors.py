import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from adame.errors import InputError
from adame.learners import sharing
from adame.learners.base import Labels, Task, Workspace
from adame.learners.kernels import kernel
from adame.learners.kernels.descriptors import FilterBank, Histograms
from adame.learners.kernels.learners import Hog, Patches
from tests.learners.toy_tasks import as_images, as_texts

NOISE = np.random.default_rng(0).integers(0, 256, (8, 16, 16, 3), np.uint8)
SMALL = Patches(size=16, side=4, filters=4, cells=3)


def task_of(pixels):
    rows = np.arange(len(pixels))
    return Task(as_images(pixels), rows, Labels(rows % 2), outputs=2, seed=0)


@pytest.mark.parametrize("ignore_polarity", [False, True])
def test_an_image_equals_its_negative_only_when_polarity_is_ignored(ignore_polarity):
    params = replace(SMALL, ignore_polarity=ignore_polarity)
    bank = learnt(params, task_of(NOISE))
    plain, negative = bank.describe(NOISE), bank.describe(255 - NOISE)
    assert np.allclose(plain, negative, atol=0.01) == ignore_polarity


def learnt(params, task):
    shape = {"size": params.size, "side": params.side, "cells": params.cells}
    signed = not params.ignore_polarity
    return FilterBank.learn(task, Workspace(), count=params.filters, signed=signed, **shape)


def test_filters_answer_to_the_texture_that_they_were_learnt_from():
    stripes = np.zeros_like(NOISE)
    stripes[:, :, ::2] = 255
    bank = learnt(SMALL, task_of(stripes))
    assert bank.describe(stripes).max() > 0.3
    assert not bank.describe(stripes.swapaxes(1, 2)).any()


@pytest.mark.parametrize("pixels", [0 * NOISE, NOISE[:2]], ids=["blank", "two"])
def test_too_few_patches_for_the_filters_still_give_finite_scores(pixels):
    task = task_of(pixels)
    model = replace(SMALL, filters=200).fit(task, Workspace()).model
    assert np.isfinite(model.scores(as_images(NOISE), np.arange(8), Workspace())).all()


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_learning_filters_holds_the_sampled_patches_alone():
    task = task_of(np.tile(NOISE, (8, 1, 1, 1)))
    every_patch = 64 * 61**2 * 48 * 4
    params = replace(SMALL, size=64)
    assert peak_bytes(lambda: learnt(params, task)) < every_patch / 4


def test_rows_are_described_a_block_at_a_time(monkeypatch):
    task = task_of(np.tile(NOISE, (50, 1, 1, 1)))
    model = replace(SMALL, filters=64, cells=8).fit(task_of(NOISE), Workspace()).model
    whole = model.scores(task.inputs, task.rows, Workspace())
    monkeypatch.setattr(kernel, "_BLOCK_ROWS", 7)
    every_description = 400 * 2 * 64 * 8**2 * 4
    assert np.array_equal(model.scores(task.inputs, task.rows, Workspace()), whole)
    assert peak_bytes(lambda: model.scores(task.inputs, task.rows, Workspace())) < every_description


def test_features_too_wide_for_memory_are_refused():
    with pytest.raises(InputError, match="9 GB"):
        Patches(filters=1024, cells=16)


def test_patches_that_do_not_fit_are_refused():
    with pytest.raises(InputError, match="size at least 10"):
        Patches(size=8, side=6, cells=5)


@pytest.mark.parametrize("signed", [False, True])
def test_only_signed_histograms_tell_an_image_from_its_negative(signed):
    histograms = Histograms(16, 4, signed)
    plain, negative = histograms.describe(NOISE[:4]), histograms.describe(255 - NOISE[:4])
    assert plain.shape == (4, histograms.width)
    assert np.allclose(plain, negative, atol=0.02) != signed


def test_an_edge_between_colours_of_equal_brightness_votes_in_its_own_cells():
    pixels = np.zeros((1, 16, 16, 3), np.uint8)
    pixels[:, :, :2, 0] = pixels[:, :, 2:, 1] = 200
    counts = Histograms(16, 4, signed=False).describe(pixels).reshape(9, 4, 4)
    assert counts[0, :, 0].min() > 0.5
    assert not counts[1:].any() and not counts[:, :, 2:].any()


def test_a_blank_image_has_finite_features():
    assert not Histograms(16, 4, signed=True).describe(0 * NOISE[:4]).any()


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
