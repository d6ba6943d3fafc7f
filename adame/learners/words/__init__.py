"""Learners on counts of words."""
