"""The package cache: what is installed once, where no code of a subject or a package runs, and shown to many runs."""
