"""Exact optimal transport. docs/transport.md explains the method, file by file."""
