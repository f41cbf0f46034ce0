"""The code that applies the catalogue's rules to a record."""
