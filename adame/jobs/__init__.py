"""Training jobs: their keys, their cache, and where they run."""
