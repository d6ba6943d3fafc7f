"""A study: a project for each data set in one repository, and the table that joins them."""
