"""Which records are the same thing. docs/linking.md describes the method."""
