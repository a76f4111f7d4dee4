"""Exact optimal transport. docs/architecture.md explains the method."""
