"""Kernel machines on descriptions of images."""
