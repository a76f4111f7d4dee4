"""What the verbs return, and their pictures."""
