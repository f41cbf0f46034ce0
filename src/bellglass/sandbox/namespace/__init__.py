"""The default sandbox: rootless Linux namespaces."""
