"""The ways in which a user signs in to a model. Only variables are read: no file, and no metadata service."""
