"""Images: where they lie, and how they are decoded and checked."""
