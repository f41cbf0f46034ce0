"""Secrets that are read, shown or sent."""
