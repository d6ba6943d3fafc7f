"""Readers: from the bytes of one file to a table of cells, which have no types yet."""
