"""Learners turn examples into models, and models turn inputs into scores."""
