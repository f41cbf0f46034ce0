"""The components that most formats share: prompts, hooks, servers and programs."""
