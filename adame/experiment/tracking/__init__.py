"""MLflow: the store, and all that is logged to it."""
