"""Which records are the same thing. docs/methods.md describes the method."""
