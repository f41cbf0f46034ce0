"""Trials to rates and comparisons, and those to tables and a page."""
