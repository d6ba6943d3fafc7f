"""The `adame` commands: one file per DVC stage, plus the project commands."""
