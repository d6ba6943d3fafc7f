"""Forwards moved names, until the last files that import them are updated."""

from adame.data.images.decoding import check_images, unreadable_error  # noqa: F401
from adame.data.images.sequences import cell_image  # noqa: F401
