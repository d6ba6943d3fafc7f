"""Commands that export a model and use it."""
