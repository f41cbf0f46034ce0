"""Read-only access to the host's package registries, for installs and image builds.

`clients` and `registries` find them, `routes` decides which URLs are served, and `proxy` fetches those.
"""
