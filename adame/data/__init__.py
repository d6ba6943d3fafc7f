"""Sources of data, the one table of examples, and its splits and folds."""
