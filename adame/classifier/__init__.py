"""The parts of `AdaMEClassifier`. `adame.estimator` puts them together."""
