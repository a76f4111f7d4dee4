"""Encoders: what a measure learns from its reference, and how items then become a side."""
