"""Documents: from text to tokens, to counts of terms, and back to the evidence."""
