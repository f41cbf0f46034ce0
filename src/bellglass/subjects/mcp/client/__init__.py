"""The client that lists a server's tools, resources and prompts, and tries each."""
