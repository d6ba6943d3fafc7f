"""A project's folder, its stages, and the record that each one leaves."""
