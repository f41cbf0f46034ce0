"""What each kind of subject adds to `run.json`."""
