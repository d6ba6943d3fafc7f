"""Limits on the data, far above real use. Past one, a mistake in the data is the likely cause."""

MAX_PIXELS = 80_000_000
"""In one image. Decoded, that is 240 MB. Pillow's own warning starts just above it."""

MAX_CLASSES = 10_000
MAX_DOMAINS = 20_000
MANY_NUMBERS = 20
"""A label with more distinct numbers may be a quantity, and not a class."""

MAX_TEXT_CHARS = 1_000_000
"""In one text, or in any other cell of a table."""
