"""Running all of a subject's code: it is rewritten to report each statement, and to take every path."""
