"""From scores to answers, and what can be said of them."""
