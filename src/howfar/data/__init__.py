"""The kinds of collection. Each can be cut, joined and stored."""
