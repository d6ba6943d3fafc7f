"""Params, hashes, MLflow tracking, tables and plots."""
