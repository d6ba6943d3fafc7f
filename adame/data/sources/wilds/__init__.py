"""The WILDS data sets, with their official splits and figures."""
