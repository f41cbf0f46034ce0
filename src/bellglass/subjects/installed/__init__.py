"""All that the agents of a machine would load, found from their configs."""
