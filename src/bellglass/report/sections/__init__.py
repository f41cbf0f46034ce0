"""The text that each section of a record adds to a verdict."""
