"""The paper's baselines on decision stumps."""
