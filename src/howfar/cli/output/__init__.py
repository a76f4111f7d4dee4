"""From a result to what the user gets: a table, a file, a picture or a page."""
