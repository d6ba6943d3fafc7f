"""The linear last layer that most learners end in, and its solver."""
