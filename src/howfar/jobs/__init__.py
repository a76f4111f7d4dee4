"""Whole jobs, built on the verbs and the engine. Each ends in an answer to act on."""
