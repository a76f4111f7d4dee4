"""The `howfar` command."""
