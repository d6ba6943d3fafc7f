"""`adame assess`: any models on any rows, side by side, and the promotion of one of them."""
