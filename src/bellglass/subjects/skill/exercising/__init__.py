"""Running all that there is to run in a skill."""
