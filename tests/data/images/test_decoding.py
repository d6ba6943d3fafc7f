import io

import numpy as np
import pytest
from PIL import Image, ImageOps

from adame.data.images.decoding import as_rgb, open_image
from adame.data.limits import MAX_PIXELS
from adame.errors import InputError


def encode(image, form="PNG", **options):
    buffer = io.BytesIO()
    image.save(buffer, form, **options)
    return buffer.getvalue()


def palette(**options):
    image = Image.new("P", (4, 4), 1)
    image.putpalette([0, 0, 0, 10, 20, 30])
    return encode(image, **options)


@pytest.mark.parametrize(
    ("content", "colour"),
    [
        (encode(Image.new("L", (4, 4), 90)), (90, 90, 90)),
        (encode(Image.new("1", (4, 4), 1)), (255, 255, 255)),
        (palette(), (10, 20, 30)),
        (palette(transparency=1), (255, 255, 255)),
        (encode(Image.new("RGBA", (4, 4), (0, 0, 0, 0))), (255, 255, 255)),
        (encode(Image.new("LA", (4, 4), (0, 128))), (127, 127, 127)),
        (encode(Image.new("CMYK", (4, 4), (0, 255, 255, 0)), "JPEG"), (255, 0, 0)),
        (encode(Image.new("I;16", (4, 4), 90 * 257)), (90, 90, 90)),
        (encode(Image.new("I;16B", (4, 4), 90 * 257), "TIFF"), (90, 90, 90)),
        (encode(Image.new("I;16", (4, 4), 90 * 257), "PPM"), (90, 90, 90)),
        (encode(Image.new("I", (4, 4), 90), "TIFF"), (90, 90, 90)),
        (encode(Image.new("F", (4, 4), 0.2), "TIFF"), (51, 51, 51)),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else str(value),
)
def test_every_mode_keeps_its_colour_as_rgb(content, colour):
    image = open_image(content)
    assert image.mode == "RGB"
    assert image.getpixel((1, 1)) == pytest.approx(colour, abs=1)


@pytest.mark.parametrize("form", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_exif_rotation_is_applied_once(form):
    upright = np.zeros((16, 32, 3), np.uint8)
    upright[:, :16] = 255
    exif = Image.Exif()
    exif[0x0112] = 6
    stored = Image.fromarray(upright).transpose(Image.Transpose.ROTATE_90)
    pixels = np.asarray(open_image(encode(stored, form, exif=exif)))
    assert np.abs(pixels.astype(int) - upright).mean() < 5


@pytest.mark.parametrize("orientation", range(1, 9))
def test_each_orientation_agrees_with_pillow(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    content = encode(Image.fromarray(np.arange(18, dtype=np.uint8).reshape(2, 3, 3)), exif=exif)
    expected = ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
    np.testing.assert_array_equal(as_rgb(open_image(content)), expected)


def test_a_malformed_exif_tag_does_not_stop_the_rotation():
    exif = Image.Exif()
    exif.update({0x0112: 6, 0x010F: "maker"})
    text_as_number = exif.tobytes().replace(b"\x01\x0f", b"\x01\x00")
    assert open_image(encode(Image.new("RGB", (4, 2)), "JPEG", exif=text_as_number)).size == (2, 4)


@pytest.mark.parametrize("form", ["JPEG", "PNG", "GIF", "BMP", "WEBP"])
def test_a_truncated_file_is_named(tmp_path, form):
    noise = np.random.default_rng(0).integers(0, 255, (40, 40, 3), dtype=np.uint8)
    content = encode(Image.fromarray(noise), form)
    (tmp_path / "cut").write_bytes(content[: len(content) // 2])
    with pytest.raises(InputError, match=r"Cannot read .*cut"):
        open_image(tmp_path / "cut")


def test_too_many_pixels_are_refused_before_decoding():
    with pytest.raises(InputError, match=f"limit of {MAX_PIXELS:,} pixels"):
        open_image(b"P5 9000 9000 255\n")
