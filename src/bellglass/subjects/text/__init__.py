"""Gathering what a subject tells the model into its record."""
