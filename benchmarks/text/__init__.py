"""The text benchmark. Run it from the repository's root: `python -m benchmarks.text --help`."""
