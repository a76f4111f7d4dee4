"""Tables from disk, and results to disk."""
