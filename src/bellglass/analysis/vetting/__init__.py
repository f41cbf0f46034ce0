"""Telling the evident job of a vetted subject from a threat."""
