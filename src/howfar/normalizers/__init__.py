"""Schemes that put columns, or rows, on one scale."""
