"""The code in a skill's text, made ready to run."""
