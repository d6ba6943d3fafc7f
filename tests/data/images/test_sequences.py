import mmap
from pathlib import Path

import numpy as np
import pytest

from adame.data.images.sequences import PACKED_BYTES, PACKED_OFFSETS, PackedImages

USAGE = Path("/proc/self/statm")


@pytest.mark.skipif(not USAGE.exists(), reason="only Linux reports resident pages there")
def test_packed_images_that_were_read_do_not_stay_in_memory(tmp_path):
    def resident():
        return int(USAGE.read_text().split()[1]) * mmap.PAGESIZE

    count, size = 400, 100_000
    with (tmp_path / PACKED_BYTES).open("wb") as file:
        file.truncate(count * size)
    np.save(tmp_path / PACKED_OFFSETS, size * np.arange(count + 1))
    images, before = PackedImages(tmp_path), resident()
    assert sum(map(len, images)) == count * size
    assert resident() - before < count * size / 4
