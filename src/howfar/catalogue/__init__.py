"""The measures: one record each, in one file for each family."""
