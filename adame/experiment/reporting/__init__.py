"""A project's side of the report: the files that it reads and writes."""
