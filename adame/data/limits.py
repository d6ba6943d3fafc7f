"""Limits on the data, far above real use. Past one, a mistake in the data is the likely cause."""

from adame.errors import InputError

MAX_PIXELS = 80_000_000
"""In one image. Decoded, that is 240 MB. Pillow's own warning starts just above it."""

MAX_CLASSES = 10_000
MAX_DOMAINS = 20_000
MANY_NUMBERS = 20
"""A label with more distinct numbers may be a quantity, and not a class."""

MAX_TEXT_CHARS = 1_000_000
"""In one text, or in any other cell of a table."""

MAX_LINE_CHARS = 10_000_000
MAX_COLUMNS = 100_000
MAX_JSON_DEPTH = 100
MAX_EXPANSION = 500
"""How many times its own size a compressed file may unpack to. Real tables stay under 100."""
_ALWAYS_UNPACKED = 20_000_000  # bytes, which do no harm however small the file is


def check_expansion(name: object, packed: int, unpacked: int) -> None:
    """Refuse a small file that would fill the memory. Both sizes are in bytes."""
    if unpacked > max(_ALWAYS_UNPACKED, MAX_EXPANSION * packed):
        raise InputError(
            f"{name} unpacks to more than the limit of {MAX_EXPANSION} times its size. "
            "If it really is your data, save it without compression."
        )
