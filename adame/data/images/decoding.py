"""Decodes any image that a user may have into the one form that models see, or says why not."""

import io
import struct
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError

from adame.data.examples import Note
from adame.data.limits import MAX_PIXELS
from adame.errors import InputError
from adame.provenance.hashing import digest_bytes, digest_file

# Naming the formats keeps Pillow from handing a file to Ghostscript, whatever its suffix says.
_FORMATS: tuple[str, ...] = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "JPEG2000")
if ".avif" in Image.registered_extensions():
    _FORMATS += ("AVIF",)

IMAGE_SUFFIXES = frozenset(
    suffix
    for suffix, name in Image.registered_extensions().items()
    if name in _FORMATS or name == "MPO"
)

# `ImageOps.exif_transpose` writes all tags back, and fails on the malformed ones of some cameras.
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class UnreadableImageError(InputError):
    def __init__(self, name: str, reason: str) -> None:
        super().__init__(name, reason)
        self.name, self.reason = name, reason

    def __str__(self) -> str:
        return f"Cannot read {self.name}: {self.reason}. Replace or remove it."


def open_image(item: bytes | Path) -> Image.Image:
    """Decode an image file, or its bytes, as upright 8-bit RGB. Transparency shows white."""
    name = "an image" if isinstance(item, bytes) else str(item)
    try:
        content = item if isinstance(item, bytes) else item.read_bytes()
        image = Image.open(io.BytesIO(content), formats=_FORMATS)
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        return as_rgb(image)
    except Image.DecompressionBombError:
        raise UnreadableImageError(name, f"it is over the limit of {MAX_PIXELS:,} pixels") from None
    except UnidentifiedImageError:
        reason = "it is not an image in a known format" if content else "it is empty"
        raise UnreadableImageError(name, reason) from None
    except FileNotFoundError:
        raise UnreadableImageError(name, "there is no such file") from None
    # Pillow's decoders report damage with each of these.
    except (OSError, SyntaxError, ValueError, TypeError, EOFError, struct.error) as error:
        raise UnreadableImageError(name, str(error)) from error


def as_rgb(image: Image.Image) -> Image.Image:
    """The same picture as upright 8-bit RGB. It may be `image` itself, which is not changed."""
    image.load()  # a TIFF turns itself upright here
    if image.info and (turn := image.getexif().get(ExifTags.Base.Orientation)) in _UPRIGHT:
        image = image.transpose(_UPRIGHT[turn])
        # So that the result is not turned again.
        image.info = {key: value for key, value in image.info.items() if key == "transparency"}
    if image.mode.startswith(("I", "F")):
        image = _eight_bit(image)
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def array_image(pixels: NDArray[Any]) -> Image.Image:
    """`pixels` is (h, w), (h, w, c) or (c, h, w): uint16, floats up to 1, or else up to 255."""
    if pixels.ndim == 3 and pixels.shape[-1] > 4 >= pixels.shape[0]:
        pixels = np.moveaxis(pixels, 0, -1)
    if pixels.ndim == 3 and pixels.shape[-1] == 1:
        pixels = pixels[..., 0]
    shaped = pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[-1] <= 4)
    if not shaped or not pixels.size or pixels.dtype.kind not in "buif":
        raise InputError(
            f"An array of shape {pixels.shape} and type {pixels.dtype} is not an image. "
            "Give numbers of shape (height, width) or (height, width, channels)."
        )
    if pixels.dtype == np.uint16:
        pixels = pixels / 257
    elif pixels.dtype.kind in "bf" and pixels.max() <= 1:
        pixels = pixels * 255.0
    if not 0 <= pixels.min() <= pixels.max() <= 255:
        raise InputError(
            "An image has levels outside 0 to 1 and 0 to 255. Give it without normalisation."
        )
    return Image.fromarray(pixels.round().astype(np.uint8))


def _eight_bit(image: Image.Image) -> Image.Image:
    """Scale deep grey levels by the range of their type: `convert` would clip them at 255."""
    levels = np.nan_to_num(np.asarray(image, dtype=np.float32))
    if image.mode.startswith("I;16") or (image.mode == "I" and levels.max() > 255):
        levels /= 257
    elif image.mode == "F" and levels.max() <= 1:
        levels *= 255
    return Image.fromarray(levels.round().clip(0, 255).astype(np.uint8))


def check_images(
    items: Iterable[bytes | Path], names: Sequence[str]
) -> tuple[list[str], dict[int, Note]]:
    """Decode every image. Gives the digest of each good one, and each other's fault by index."""
    from joblib import Parallel, cpu_count, delayed  # which a GPU worker may lack

    digests: list[str] = []
    faults: dict[int, Note] = {}
    # Pillow decodes outside the interpreter's lock.
    threads = Parallel(min(8, cpu_count()), backend="threading", batch_size=16)
    for index, outcome in enumerate(threads(map(delayed(_outcome), items))):
        if isinstance(outcome, str):
            digests.append(outcome)
        else:
            # A table's row number alone would not say which file is meant.
            name = names[index]
            if outcome.name and not outcome.name.endswith(name):
                name = f"{name} ({outcome.name})"
            faults[index] = Note(name, outcome.reason)
    return digests, faults


def unreadable_error(source: object, faults: Sequence[Note], advice: str, most: int) -> InputError:
    lines = [f"  {fault.what}: {fault.why}" for fault in faults[:most]]
    return InputError(
        "\n".join([f"{source}: {len(faults):,} of the images cannot be read.", *lines, advice])
    )


def _outcome(item: bytes | Path) -> str | UnreadableImageError:
    try:
        open_image(item)
    except UnreadableImageError as error:
        return UnreadableImageError(item.as_posix() if isinstance(item, Path) else "", error.reason)
    return digest_bytes(item) if isinstance(item, bytes) else digest_file(item)
