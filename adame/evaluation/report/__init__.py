"""From the evaluations of all replicates to the table, the plots and the page."""
