"""The parts of a plugin as subjects. Each is read and run as a skill is, with the plugin around it."""
