"""Tables: from cells to columns that have a role and a type."""
