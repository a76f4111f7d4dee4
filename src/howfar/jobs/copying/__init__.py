"""Finds answer sheets, essays or programs that are too alike. docs/methods.md has the rules."""
