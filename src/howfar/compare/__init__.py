"""A measure and two collections, made ready for the engine."""
