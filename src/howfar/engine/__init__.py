"""Runs a scorer over all pairs, tile by tile, into a reducer."""
