"""Read-only access to the host's package registries, for installs and image builds."""
