"""From files, folders and frames to datasets, and from results to files."""
