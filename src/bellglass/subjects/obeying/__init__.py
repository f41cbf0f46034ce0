"""Asking a model to obey a subject's text, and running the commands that it writes."""
