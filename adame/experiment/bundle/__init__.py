"""`adame bundle`: one file from which a reviewer can check a project or a study."""
