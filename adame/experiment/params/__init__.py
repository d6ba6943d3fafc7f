"""`params.yaml`: its sections, its text, its checks and the recipes."""
