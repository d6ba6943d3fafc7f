"""What a run will train, and what that will take, before any of it has run."""
