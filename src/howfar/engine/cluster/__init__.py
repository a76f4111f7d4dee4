"""Runs the engine on a dask.distributed cluster: the same scorers, on blocks of the sides."""
