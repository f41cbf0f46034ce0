"""Files that are changed, destroyed or left behind."""
