"""The client that lists what a server offers, and tries each thing."""
