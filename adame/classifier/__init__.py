"""The parts of `AdaMEClassifier`. `adame.estimators.classifier` puts them together."""
