"""Finds pairs of answer sheets that are too alike. docs/methods.md gives the statistic."""
