"""What the commands share: the terminal, progress, and running a stage."""
