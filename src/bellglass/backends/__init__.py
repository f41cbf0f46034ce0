"""Back ends that turn prompts into replies."""
