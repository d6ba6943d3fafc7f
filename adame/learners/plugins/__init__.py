"""Learners that wrap code from outside: a scikit-learn estimator, or a learner of any kind."""
