"""The one reader: a path, a frame or an array becomes items, with a recipe and notes."""
