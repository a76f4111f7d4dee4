"""Exact optimal transport. docs/methods.md explains the method, file by file."""
