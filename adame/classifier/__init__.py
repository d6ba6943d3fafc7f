"""The names that a pickled `AdaMEClassifier` of release 0.1 refers to."""
