"""Threads, memory, caches and the machine: how work is run, never what it returns."""
