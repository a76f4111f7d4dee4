"""How groups differ, whether that is more than chance, and which groups there are."""
