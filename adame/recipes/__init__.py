"""One params file per experiment."""
