"""A skill's files: its manifest, documents, scripts and packages, and what cannot be run."""
