"""Reaching real hosts. `connect` checks their addresses and dials, and `client` sends requests."""
