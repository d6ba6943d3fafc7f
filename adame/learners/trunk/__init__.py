"""One fine-tuned network, whose last block forks into an expert for each domain."""
