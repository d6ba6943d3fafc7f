"""Heads on pretrained encoders that stay as they are."""
