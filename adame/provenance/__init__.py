"""Hashes of data, code and plugins, and writes that are whole or absent."""
