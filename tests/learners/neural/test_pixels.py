import shutil
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext
from types import SimpleNamespace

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
        monkeypatch.setattr(pixels, "cache_room", lambda folder: 0)
        monkeypatch.setattr(pixels, "MEMORY_LIMIT", 0)

    return switch


@pytest.mark.parametrize("size", [8, 64])
def test_the_cache_memory_and_the_stream_give_the_same_pixels(tmp_path, stream, size):
    cached = pixel_reader(IMAGES, size, Workspace(cache=tmp_path / "a"))(ROWS)
    assert (cached.shape, cached.dtype) == ((4, size, size, 3), np.uint8)
    assert np.array_equal(pixel_reader(IMAGES, size, Workspace())(ROWS), cached)
    stream()
    assert np.array_equal(pixel_reader(IMAGES, size, Workspace(cache=tmp_path / "b"))(ROWS), cached)
    assert not list(tmp_path.glob("b/*.u8"))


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
    (file,) = tmp_path.glob("*.u8")
    file.write_bytes(b"short")
    assert np.array_equal(pixel_reader(IMAGES, 8, Workspace(cache=tmp_path))(ROWS), expected)
    assert np.array_equal(pixel_reader(IMAGES, 8, Workspace(cache=file / "x"))(ROWS), expected)


@pytest.mark.parametrize(("free", "cached"), [(50e9, True), (30e9, False)])
def test_fmows_21_gb_are_cached_if_half_the_free_disk_holds_them(
    tmp_path, monkeypatch, free, cached
):
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: SimpleNamespace(free=int(free)))
    images = Images(np.arange(141_696).astype("S32"), [b"not an image"] * 141_696)
    with pytest.raises(InputError) if cached else nullcontext():  # filling it meets the first image
        pixel_reader(images, 224, Workspace(cache=tmp_path))


def test_workers_write_one_cache_between_them_and_clear_up_after_a_killed_one(tmp_path):
    decoded = []

    class Counted:
        def __getitem__(self, row):
            decoded.append(row)
            return IMAGES.items[row % 12]

    images = Images(np.arange(240).astype("S32"), Counted())
    left = tmp_path / f".partial-0123abcd-pixels-v1-{images.digest}-8.u8"
    left.write_bytes(b"half")
    with ThreadPoolExecutor(4) as workers:
        list(workers.map(lambda _: pixel_reader(images, 8, Workspace(cache=tmp_path)), range(4)))
    assert len(decoded) == 240 and not left.exists()


def test_large_cached_images_are_read_off_the_training_thread(tmp_path):
    read = pixel_reader(IMAGES, 64, Workspace(cache=tmp_path))
    with closing(read_ahead(read, [ROWS] * 9)) as batches:
        assert np.array_equal(next(batches), read(ROWS))
        assert any(thread.name.startswith("adame-read") for thread in threading.enumerate())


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
