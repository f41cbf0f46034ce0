"""Seeing through encodings, compression and archives."""
