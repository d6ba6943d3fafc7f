"""Tracing, verifying and comparing results, from what the stages recorded."""
