"""The store: a side prepared once, with its additions, its removals and its file."""
