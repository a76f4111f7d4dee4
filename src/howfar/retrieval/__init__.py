"""Ranks documents for queries."""
