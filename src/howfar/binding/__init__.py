"""Binds a measure to two collections: reads them, fits the measure, and encodes both."""
