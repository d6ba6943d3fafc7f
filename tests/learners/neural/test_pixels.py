import threading
import tracemalloc
from contextlib import closing

import numpy as np
import pytest

from adame.data.inputs import Images
from adame.errors import InputError
from adame.learners.base import Workspace
from adame.learners.neural import pixels
from adame.learners.neural.pixels import pixel_reader, read_ahead
from tests.learners.network_tasks import CPU, bars, images_of, png, small_cnn, weights

IMAGES = bars(12).inputs
ROWS = np.array([7, 0, 7, 3])


@pytest.fixture
def stream(monkeypatch):
    """Makes every data set count as too large to keep."""

    def switch():
        monkeypatch.setattr(pixels, "CACHE_LIMIT", 0)
        monkeypatch.setattr(pixels, "MEMORY_LIMIT", 0)

    return switch


@pytest.mark.parametrize("size", [8, 64])
def test_the_cache_memory_and_the_stream_give_the_same_pixels(tmp_path, stream, size):
    cached = pixel_reader(IMAGES, size, Workspace(cache=tmp_path / "a"))(ROWS)
    assert (cached.shape, cached.dtype) == ((4, size, size, 3), np.uint8)
    assert np.array_equal(pixel_reader(IMAGES, size, Workspace())(ROWS), cached)
    stream()
    assert np.array_equal(pixel_reader(IMAGES, size, Workspace(cache=tmp_path / "b"))(ROWS), cached)
    assert not (tmp_path / "b").exists()


@pytest.mark.parametrize("cached", [True, False])
def test_an_image_is_decoded_once(tmp_path, cached):
    source = np.random.default_rng(0).integers(0, 255, (8, 8, 3), dtype=np.uint8)
    file = tmp_path / "a.png"
    file.write_bytes(png(source))
    images = type(IMAGES)(IMAGES.digests[:1], [file])
    workspace = Workspace(cache=tmp_path / "cache" if cached else None)
    pixel_reader(images, 8, workspace)(np.array([0]))
    file.unlink()
    assert np.array_equal(pixel_reader(images, 8, workspace)(np.array([0]))[0], source)


def test_a_truncated_cache_is_rebuilt_and_an_unwritable_one_is_done_without(tmp_path):
    expected = pixel_reader(IMAGES, 8, Workspace(cache=tmp_path))(ROWS)
    (file,) = tmp_path.iterdir()
    file.write_bytes(b"short")
    assert np.array_equal(pixel_reader(IMAGES, 8, Workspace(cache=tmp_path))(ROWS), expected)
    assert np.array_equal(pixel_reader(IMAGES, 8, Workspace(cache=file / "x"))(ROWS), expected)


def test_reading_ahead_reports_a_bad_image_and_leaves_no_thread(stream):
    stream()
    read = pixel_reader(images_of([*IMAGES.items, b"not an image"]), 8, Workspace())
    with closing(read_ahead(read, [ROWS, np.array([12]), ROWS])) as batches:
        assert np.array_equal(next(batches), read(ROWS))
        with pytest.raises(InputError):
            next(batches)
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("adame-")]


def test_streaming_trains_the_same_network(stream):
    task, learner = bars(), small_cnn(steps=8)
    expected = weights(learner.fit(task, CPU).model)
    stream()
    assert weights(learner.fit(task, CPU).model) == expected


@pytest.mark.parametrize("size", [8, 64])
def test_filling_the_cache_holds_few_encoded_images_at_once(tmp_path, size):
    count, padding = 1000, 100_000
    small = png(np.zeros((4, 4, 3), np.uint8))

    class Padded:
        def __getitem__(self, row):
            return small + bytes(padding)

    images = Images(np.arange(count).astype("S32"), Padded())
    tracemalloc.start()
    try:
        pixel_reader(images, size, Workspace(cache=tmp_path))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < count * padding / 3
