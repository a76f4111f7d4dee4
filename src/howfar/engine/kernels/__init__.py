"""Formulas in, vector machine code out. docs/architecture.md walks through the steps."""
