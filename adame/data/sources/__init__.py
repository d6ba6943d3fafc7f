"""Where examples come from: built-in data sets, a user's files, and WILDS."""
