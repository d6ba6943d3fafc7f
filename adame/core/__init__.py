"""The mathematics, on arrays of scores: NumPy and SciPy only."""
