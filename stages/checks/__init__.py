"""Commands that trace, verify and compare results."""
