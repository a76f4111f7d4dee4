"""Finds pairs of answer sheets that are too alike. docs/exams.md gives the statistic."""
