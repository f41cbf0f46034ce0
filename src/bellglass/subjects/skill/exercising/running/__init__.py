"""Running one block or one call of a script, and what to make of how it ended."""
