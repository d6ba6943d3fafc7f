"""AdaME and its baselines, built on one pool of members."""
