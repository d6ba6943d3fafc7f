"""AdaME: a gated ensemble that minimises the loss of the worst domain."""
