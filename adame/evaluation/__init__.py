"""All code that decides a figure: from ensembles to predictions and their evaluation."""
