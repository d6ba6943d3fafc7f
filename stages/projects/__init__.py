"""Commands that start, plan and run a project."""
