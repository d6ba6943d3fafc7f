"""Forwards moved names, until the last files that import them are updated."""

from adame.data.sources.image_folders import list_images  # noqa: F401
