"""The methods that weigh the whole pool."""
