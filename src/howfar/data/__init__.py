"""What users pass in, as collections of items that know their labels and column kinds."""
