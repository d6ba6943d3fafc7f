"""Forwards moved names, until the last files that import them are updated."""

from adame.data.schema import CATEGORIES, DATE_SUFFIX, Feature, Schema  # noqa: F401
