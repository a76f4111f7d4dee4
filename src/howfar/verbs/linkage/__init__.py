"""Which records are the same thing. docs/methods.md describes the method and the data.

A figure beside a constant is the F1 that is lost without it, where it matters most.
"""
