"""How much of a skill or server ran, by its statements."""
