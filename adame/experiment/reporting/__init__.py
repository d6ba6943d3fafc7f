"""From the stored evaluations of all replicates to tables, plots and the page."""
