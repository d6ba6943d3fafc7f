"""The methods that AdaME is compared with."""
