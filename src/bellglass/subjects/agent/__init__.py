"""Agent CLIs, each with its model behind the gateway."""
