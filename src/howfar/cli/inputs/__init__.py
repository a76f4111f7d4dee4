"""From files and options to the collections and the measure that a command hands to a verb."""
