"""Suites of tasks and attacks, and how one trial is run and scored."""
