"""The Python interface, in scikit-learn's conventions."""
