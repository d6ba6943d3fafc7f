"""Learners that wrap a plugin: a scikit-learn estimator, or a learner of any kind."""
