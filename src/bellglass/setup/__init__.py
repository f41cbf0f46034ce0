"""`doctor` and `demo`: what a new user runs first."""
