"""Every guess about what cells and columns mean."""
